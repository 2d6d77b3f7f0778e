#include "cli/inputs/evidence_files.hpp"

#include <filesystem>
#include <sstream>

#include <unistd.h>

#include "base/log.hpp"
#include "cli/inputs/counter_dumps.hpp"
#include "cli/inputs/duplicates.hpp"
#include "cli/inputs/inputs.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "counters/port_faults.hpp"
#include "postmortem/readers/flight_recorder.hpp"
#include "postmortem/readers/logs.hpp"
#include "postmortem/readers/origin.hpp"
#include "postmortem/readers/pattern.hpp"
#include "service/jobs/sample_file.hpp"
#include "xdp/capture_file.hpp"
#include "xdp/observations.hpp"
#include "xdp/read_capture.hpp"

namespace graylink::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 200'000;
constexpr size_t kMaxSkipsNamed = 12;

std::string read_up_to(InputFile& file, size_t most) {
  std::string bytes;
  for (std::string_view next; bytes.size() < most && !(next = file.peek(1)).empty();) {
    const size_t before = bytes.size();
    bytes.resize(std::min(before + next.size(), most));
    file.sgetn(&bytes[before], static_cast<std::streamsize>(bytes.size() - before));
  }
  return bytes;
}

// A job may print JSON of its own, but not as its first line with one of these keys.
bool is_of_records(std::string_view head) {
  if (head.empty()) return true;
  std::stringbuf bytes{std::string(head)};
  LineReader lines(bytes, "");
  while (const auto line = lines.next()) {
    if (contains(*line, "NCCL ")) return false;
    if (line->starts_with('{')) break;
  }
  return looks_like_records(head);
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

class EvidenceFiles {
 public:
  EvidenceFiles(const std::vector<std::string>& topology_paths, Evidence& evidence)
      : evidence_(evidence) {
    for (const std::string& path : topology_paths) add_topology(path, topologies_);
  }

  void read(const std::vector<std::string>& arguments) {
    for (const std::string& argument : without_duplicates(with_folders_listed(arguments))) {
      const auto [host, path] = split_host(argument);
      const auto in_folder = within_folders_.find(path);
      try {
        InputFile file(path);
        const std::string start(file.peek(InputFile::kBufferBytes).substr(0, size_t{16} << 10));
        if (read_file(file, host,
                      in_folder != within_folders_.end() ? in_folder->second
                                                         : fs::path(path).filename().string())) {
          ++understood_;
        } else {
          skipped_.push_back(fmt::format(
              "{}: this is not a file of observations, counters or errors; it seems to be {}",
              file.name(), postmortem::seems_to_be(start)));
        }
      } catch (const std::runtime_error& error) {
        if (in_folder == within_folders_.end()) throw;
        skipped_.emplace_back(error.what());
      }
    }
  }

  SavedFiles finish(const CapturePlaces& places) && {
    report_skipped();
    feed_.finish();
    logs_.finish();
    MergedTopology merged = std::move(topologies_).merge(TopologyFiles::Purpose::diagnosis);
    for (const std::string& note : notes_on(merged)) evidence_.note(note);
    for (const Record& record : records_of(std::move(dumps_), merged)) add_snapshot(record);
    for (EventRecord& fault : counters::lone_down_ports(snapshot_))
      evidence_.add(boxed(std::move(fault)));
    for (const ForwardingTable& table : merged.routes) evidence_.add(drift::record_of(table));

    // Captures come last and together, since several may have seen one flow.
    const xdp::CaptureObservations captured =
        xdp::to_observations(captures_, places.locate(captures_, merged.topology));
    for (const Observation& observation : captured.observations) evidence_.add(observation);
    for (const std::string& remark : xdp::remarks_on(captures_)) evidence_.note(remark);
    for (const std::string& caveat : captured.caveats) evidence_.note(caveat);
    return {std::move(merged.topology), std::move(account_)};
  }

 private:
  std::vector<std::string> with_folders_listed(const std::vector<std::string>& arguments) {
    std::vector<std::string> all;
    for (const std::string& argument : arguments) {
      if (std::error_code ignored; !fs::is_directory(argument, ignored)) {
        all.push_back(argument);
        continue;
      }
      const size_t first = all.size();
      for (fs::recursive_directory_iterator
               it(argument, fs::directory_options::skip_permission_denied),
           end;
           it != end; ++it) {
        std::error_code ignored;
        if (it->path().filename().string().starts_with('.')) {
          it.disable_recursion_pending();
        } else if (access(it->path().c_str(), R_OK) != 0 && errno == EACCES) {
          skipped_.push_back(it->path().string() + ": this user may not read it");
        } else if (it->is_regular_file(ignored) && it->file_size(ignored) > 0) {
          within_folders_[all.emplace_back(it->path())] = it->path().lexically_relative(argument);
        }
        if (all.size() > kMaxFiles)
          throw Error("{}: there are more than {} files; give the folder of one job", argument,
                      format_count(kMaxFiles));
      }
      if (all.size() == first)
        throw Error("{}: the folder holds nothing to read; check the path", argument);
      std::ranges::sort(all.begin() + static_cast<ptrdiff_t>(first), all.end(), natural_less);
    }
    return all;
  }

  // `label` is the part of its path that may name its host.
  bool read_file(InputFile& file, const std::string& host, const std::string& label) {
    const std::string_view head = file.peek(InputFile::kBufferBytes);
    if (xdp::looks_like_capture(head)) {
      captures_.push_back(xdp::read_capture(file));
    } else if (service::looks_like_samples(head)) {
      for (const Record& record : service::read_sample_file(
               read_up_to(file, service::SampleImage::kMaxBytes), file.name()))
        feed_.add(record);
    } else if (postmortem::looks_like_flight_record(head)) {
      postmortem::read_flight_record(read_up_to(file, postmortem::kMaxDumpBytes + 1), file.name(),
                                     account_);
    } else if (!counters::looks_like_dump(head) && is_of_records(head)) {
      read_records_of(file);
    } else {
      return read_text(file, host, label);
    }
    return true;
  }

  void read_records_of(InputFile& file) {
    bool is_of_collect = false;
    logs_.begin_file(file.name());
    read_record_file(file, [&](const Record& record) {
      if (const auto* header = std::get_if<RecordingHeader>(&record))
        is_of_collect = header->is_of_collect;
      const auto* event = unbox<EventRecord>(record);
      if (event != nullptr && event->what == EventRecord::What::logged) {
        logs_.read_line(event->text, {.host = event->host, .t = event->t, .device = event->device});
        return;
      }
      ++account_.files.back().lines;
      is_of_collect ? add_snapshot(record) : feed_.add(record);
    });
    logs_.end_file();
  }

  // A paste may hold a log and a dump, and one line of a log may look like either a dump or a cable
  // list. So text is searched as a log too, wherever it can be read twice.
  bool read_text(InputFile& file, const std::string& host, const std::string& label) {
    static const postmortem::Pattern kSlurmOutput(
        R"(slurm[-_](?P<it>\d+(?:_\d+)?)\.(?:out|err|log))");
    if (const std::string job = kSlurmOutput(label); !job.empty()) account_.job = job;
    const std::string_view head = file.peek(InputFile::kBufferBytes);
    const bool is_database = contains(head, "START_NODES");
    const bool is_dump = !is_database && counters::looks_like_dump(head);
    const bool is_other = is_dump || looks_like_topology(head);
    const std::string owner = host.empty() ? postmortem::host_in_path(label) : host;
    const auto read_log = [&](std::streambuf& bytes) {
      LineReader lines(bytes, file.name());
      return logs_.read(lines, owner);
    };
    if (!is_other) {
      const bool is_understood = read_log(file);
      if (file.truncated()) log::warn("{} is cut off; using what came before that", file.name());
      return is_understood;
    }
    std::error_code ignored;
    const bool can_reopen = fs::is_regular_file(file.name(), ignored);
    const size_t before = account_.events.size() + account_.runs.size();
    if (std::stringbuf whole{std::string(head)};
        head.size() < InputFile::kBufferBytes || !can_reopen) {
      read_log(whole);
    } else {
      InputFile again(file.name());
      read_log(again);
    }
    if (is_dump) {
      add_dumps(file, host, label);
    } else if (account_.events.size() + account_.runs.size() == before) {
      if (is_database && can_reopen) add_subnet_counters(file.name());
      add_topology(file, host, topologies_);
    }
    return true;
  }

  // The files "before" and "after" are of one host, so counters take theirs only from a folder's
  // name.
  void add_dumps(InputFile& file, const std::string& host, const std::string& label) {
    std::vector<counters::Dump>& dumps = dumps_.emplace_back(read_dump_file(file, host)).dumps;
    const bool has_counters = std::ranges::any_of(dumps, [](const counters::Dump& it) {
      return it.reading.layout && it.reading.source != counters::Source::mlxlink;
    });
    const std::string guess =
        postmortem::host_in_path(has_counters ? fs::path(label).parent_path().string() : label);
    for (counters::Dump& dump : dumps) {
      if (dump.host.empty() && !dump.is_remote() && !dump.of_switch) dump.host = guess;
    }
  }

  void add_subnet_counters(const std::string& path) {
    try {
      InputFile file(path);
      dumps_.push_back(read_dump_file(file, ""));
    } catch (const Error& error) {
      log::info("using only the cables of {}", error.what());
    }
  }

  void add_snapshot(const Record& record) {
    if (const auto* port = std::get_if<PortRecord>(&record); port != nullptr && port->up)
      snapshot_.push_back(*port);
    evidence_.add(record);
  }

  void report_skipped() {
    if (understood_ == 0 && !skipped_.empty()) {
      throw Error(
          "{}{}; give a job's output, a kernel log, counters, or what `graylink check --record` "
          "wrote",
          skipped_.front(), skipped_.size() > 1 ? ", and no other file is understood either" : "");
    }
    for (size_t i = 0; i < std::min(skipped_.size(), kMaxSkipsNamed); ++i)
      evidence_.note("Not read: " + skipped_[i] + '.');
    if (skipped_.size() > kMaxSkipsNamed)
      evidence_.note(
          fmt::format("Not read: {}.", count_of(skipped_.size() - kMaxSkipsNamed, "more file")));
  }

  Evidence& evidence_;
  RecordFeed feed_{evidence_};
  postmortem::Account account_;
  postmortem::Logs logs_{account_};
  TopologyFiles topologies_;
  std::vector<xdp::Traffic> captures_;
  std::vector<counters::DumpFile> dumps_;
  std::vector<PortRecord> snapshot_;                   // the state of ports at one moment
  std::map<std::string, std::string> within_folders_;  // the paths from there, by the whole paths
  std::vector<std::string> skipped_;
  size_t understood_ = 0;
};

}  // namespace

SavedFiles read_evidence(const std::vector<std::string>& topology_paths,
                         const std::vector<std::string>& paths, Evidence& evidence,
                         const CapturePlaces& places) {
  EvidenceFiles files(topology_paths, evidence);
  files.read(paths);
  return std::move(files).finish(places);
}

}  // namespace graylink::cli
