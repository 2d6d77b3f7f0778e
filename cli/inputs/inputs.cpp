#include "cli/inputs/inputs.hpp"

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "cli/inputs/duplicates.hpp"
#include "core/findings/sources/baseline.hpp"
#include "core/records/record_json.hpp"
#include "core/records/traced_paths.hpp"
#include "core/topology/merge/files.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "xdp/capture_file.hpp"

namespace graylink::cli {
namespace {

constexpr uint64_t kRecordsPerProgress = 200'000;

}  // namespace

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

}  // namespace graylink::cli
