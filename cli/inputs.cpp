#include "cli/inputs.hpp"

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "core/record_json.hpp"
#include "core/text.hpp"
#include "core/topology_json.hpp"
#include "xdp/capture_file.hpp"
#include "xdp/observations.hpp"
#include "xdp/read_capture.hpp"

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

// Captures come last and together, since several may have seen one flow.
void add_captures(const std::vector<xdp::Traffic>& captures,
                  const std::vector<xdp::Vantage>& vantages, Evidence& evidence) {
  const xdp::Testimony testimony = xdp::testify(captures, vantages);
  for (const Observation& observation : testimony.observations) evidence.add(observation);
  for (const std::string& remark : xdp::remarks_on(captures)) evidence.note(remark);
  for (const std::string& caveat : testimony.caveats) evidence.note(caveat);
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

void read_evidence(const std::vector<std::string>& paths, Evidence& evidence, Topology& topology,
                   const CapturePlaces& places) {
  std::vector<xdp::Traffic> captures;
  for (const std::string& path : paths) {
    InputFile file(path);
    if (xdp::looks_like_capture(file.peek(InputFile::kBufferBytes))) {
      captures.push_back(xdp::read_capture(file));
    } else if (looks_like_topology(file.peek(InputFile::kBufferBytes))) {
      LineReader lines(file, file.name());
      read_topology(lines, topology);
    } else {
      read_record_file(file, evidence);
    }
  }
  add_captures(captures, places.locate(captures, topology), evidence);
}

}  // namespace graylink::cli
