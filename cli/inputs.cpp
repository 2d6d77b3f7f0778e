#include "cli/inputs.hpp"

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "core/record_json.hpp"
#include "core/text.hpp"
#include "core/topology_json.hpp"

namespace graylink::cli {
namespace {

constexpr uint64_t kRecordsPerProgress = 200'000;

void read_record_file(InputFile& file, Evidence& evidence) {
  LineReader lines(file, file.name());
  uint64_t records = 0;
  const ReadSummary summary = read_records(lines, [&](const Record& record) {
    evidence.add(record);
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

}  // namespace

Topology read_topologies(const std::vector<std::string>& paths) {
  Topology topology;
  for (const std::string& path : paths) {
    InputFile file(path);
    LineReader lines(file, file.name());
    read_topology(lines, topology);
  }
  return topology;
}

void read_evidence(const std::vector<std::string>& paths, Evidence& evidence, Topology& topology) {
  for (const std::string& path : paths) {
    InputFile file(path);
    if (looks_like_topology(file.peek(InputFile::kBufferBytes))) {
      LineReader lines(file, file.name());
      read_topology(lines, topology);
    } else {
      read_record_file(file, evidence);
    }
  }
}

}  // namespace graylink::cli
