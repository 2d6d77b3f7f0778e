#include "cli/inputs/inputs.hpp"

#include <unistd.h>

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "cli/inputs/counter_dumps.hpp"
#include "cli/inputs/duplicates.hpp"
#include "core/findings/sources/baseline.hpp"
#include "core/records/nccl_log.hpp"
#include "core/records/record_json.hpp"
#include "core/records/traced_paths.hpp"
#include "core/topology/merge/files.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/jobs/sample_file.hpp"
#include "xdp/capture_file.hpp"
#include "xdp/observations.hpp"
#include "xdp/read_capture.hpp"

namespace graylink::cli {
namespace {

constexpr uint64_t kRecordsPerProgress = 200'000;

void read_record_file(InputFile& file, const std::function<void(const Record&)>& visit) {
  LineReader lines(file, file.name());
  uint64_t records = 0;
  const ReadSummary summary = read_records(lines, [&](const Record& record) {
    visit(record);
    if (++records % kRecordsPerProgress == 0) {
      log::progress(fmt::format("reading {}: {} records", file.name(), format_count(records)));
    }
  });
  log::end_progress();
  if (summary.cut_off || file.truncated()) {
    log::warn("{} is cut off at line {}; using the {} before that", file.name(),
              lines.line_number(), count_of(summary.records, "record"));
  } else if (summary.records == 0) {
    log::warn("{} is empty", file.name());
  }
}

void add_topology(InputFile& file, const std::string& host, TopologyFiles& files) {
  if (xdp::looks_like_capture(file.peek(InputFile::kBufferBytes))) {
    throw Error(
        "{}: this is a packet capture, which holds no links; give it to `graylink diagnose`",
        file.name());
  }
  LineReader lines(file, file.name());
  files.add(lines, host);
  if (file.truncated()) throw Error("{}: the gzip data is cut off; copy it again", file.name());
}

void add_topology(const std::string& argument, TopologyFiles& files) {
  const auto [host, path] = split_host(argument);
  InputFile file(path);
  add_topology(file, host, files);
}

std::vector<std::string> notes_on(const MergedTopology& merged) {
  std::vector<std::string> notes = as_notes(merged.differences);
  notes.insert(notes.end(), merged.remarks.begin(), merged.remarks.end());
  return notes;
}

// Captures come last and together, since several may have seen one flow.
void add_captures(const std::vector<xdp::Traffic>& captures,
                  const std::vector<xdp::CapturePoint>& points, Evidence& evidence) {
  const xdp::CaptureObservations captured = xdp::to_observations(captures, points);
  for (const Observation& observation : captured.observations) evidence.add(observation);
  for (const std::string& remark : xdp::remarks_on(captures)) evidence.note(remark);
  for (const std::string& caveat : captured.caveats) evidence.note(caveat);
}

std::vector<Record> read_samples(InputFile& file) {
  std::string bytes(service::SampleImage::kMaxBytes, '\0');
  bytes.resize(file.sgetn(bytes.data(), std::ssize(bytes)));
  return service::read_sample_file(bytes, file.name());
}

void read_nccl_log(InputFile& file, NcclLogs& logs) {
  LineReader lines(file, file.name());
  if (logs.read(lines) == 0) log::info("{} tells of no failed completion", file.name());
}

// An InfiniBand QP names its peer by LID, and the NIC that has that LID may be in a later file.
class RecordFeed {
 public:
  explicit RecordFeed(Evidence& evidence) : evidence_(evidence) {}

  void add(const Record& record) {
    const auto* job = unbox<JobRecord>(record);
    const auto* qp = job != nullptr ? std::get_if<QpReport>(&job->report) : nullptr;
    if (qp == nullptr || !qp->lid) {
      evidence_.add(record);
      return;
    }
    JobRecord introduction{.process = job->process};
    introduction.report = QpReport{qp->device, qp->qpn, qp->remote_qpn, qp->src, qp->dst, qp->lid};
    evidence_.add(boxed(std::move(introduction)));
    held_.push_back(record);
  }

  void finish() {
    for (const Record& record : held_) evidence_.add(record);
  }

 private:
  Evidence& evidence_;
  std::vector<Record> held_;
};

}  // namespace

Topology read_topologies(const std::vector<std::string>& paths, std::vector<std::string>* notes,
                         std::vector<Record>* records) {
  TopologyFiles files;
  for (const std::string& path : paths) add_topology(path, files);
  MergedTopology merged = std::move(files).merge(TopologyFiles::Purpose::diagnosis);
  for (const std::string& note : notes_on(merged)) {
    if (notes == nullptr) {
      log::warn("{}", note);
    } else {
      notes->push_back(note);
    }
  }
  if (records != nullptr) {
    for (ForwardingTable& table : merged.routes)
      records->push_back(drift::record_of(std::move(table)));
  }
  return std::move(merged.topology);
}

std::vector<Record> read_baseline(const std::string& path, const Topology& declared) {
  if (path.empty()) return {};
  InputFile file(path);
  Evidence evidence;
  read_record_file(file, [&](const Record& record) { evidence.add(record); });
  std::vector<Record> records = sources::baseline_of(evidence, declared);
  if (records.empty()) {
    throw Error(
        "{}: it holds no timed probes to compare with; give a file that `graylink check --record` "
        "wrote",
        file.name());
  }
  return records;
}

MergedTopology read_cabling(const std::vector<std::string>& paths) {
  TopologyFiles files;
  TracedPaths traced;
  for (const std::string& argument : paths) {
    const auto [host, path] = split_host(argument);
    InputFile file(path);
    if (!looks_like_records(file.peek(InputFile::kBufferBytes))) {
      add_topology(file, host, files);
      continue;
    }
    read_record_file(file, [&](const Record& record) { traced.add(record); });
    if (files.empty() && traced.empty() && &argument == &paths.back()) {
      throw Error("{}: these observations hold no paths, and so no links; give a topology file",
                  file.name());
    }
  }
  MergedTopology merged = std::move(files).merge(TopologyFiles::Purpose::inventory);
  if (!traced.empty()) traced.merge_into(merged);
  return merged;
}

Topology read_evidence(const std::vector<std::string>& topology_paths,
                       const std::vector<std::string>& paths, Evidence& evidence,
                       const CapturePlaces& places) {
  TopologyFiles topologies;
  for (const std::string& path : topology_paths) add_topology(path, topologies);
  std::vector<xdp::Traffic> captures;
  std::vector<counters::DumpFile> dumps;
  NcclLogs nccl_logs;
  RecordFeed feed(evidence);
  for (const std::string& argument : without_duplicates(paths)) {
    const auto [host, path] = split_host(argument);
    InputFile file(path);
    if (xdp::looks_like_capture(file.peek(InputFile::kBufferBytes))) {
      captures.push_back(xdp::read_capture(file));
    } else if (service::looks_like_samples(file.peek(InputFile::kBufferBytes))) {
      for (const Record& record : read_samples(file)) feed.add(record);
    } else if (looks_like_nccl_log(file.peek(InputFile::kBufferBytes))) {
      read_nccl_log(file, nccl_logs);
    } else if (counters::looks_like_dump(file.peek(InputFile::kBufferBytes))) {
      dumps.push_back(read_dump_file(file, host));
    } else if (looks_like_topology(file.peek(InputFile::kBufferBytes))) {
      add_topology(file, host, topologies);
    } else {
      read_record_file(file, [&](const Record& record) { feed.add(record); });
    }
  }
  feed.finish();
  for (const Record& record : nccl_logs.records()) evidence.add(record);
  MergedTopology merged = std::move(topologies).merge(TopologyFiles::Purpose::diagnosis);
  for (const std::string& note : notes_on(merged)) evidence.note(note);
  for (const Record& record : records_of(std::move(dumps), merged)) evidence.add(record);
  for (const ForwardingTable& table : merged.routes) evidence.add(drift::record_of(table));
  add_captures(captures, places.locate(captures, merged.topology), evidence);
  return std::move(merged.topology);
}

}  // namespace graylink::cli
