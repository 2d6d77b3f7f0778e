#include "core/records/circuit_record.hpp"
#include "core/records/drift_record.hpp"
#include "core/records/driver_record.hpp"
#include "core/records/job_record.hpp"
#include "core/records/path_json.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/json_fields.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr uint64_t kMaxPackets = uint64_t{1} << 40;  // a line; sums stay exact in a double
constexpr double kMaxMicroseconds = 1e9;
constexpr uint64_t kMaxTitleLines = 1000;

Hop read_hop(const JsonValue& hop) {
  if (hop.is_null()) return {};
  if (!hop.is_object()) return {.name = hop.name()};
  return {.name = hop.name_at("switch"), .port = hop.name_at("port")};
}

// A list of samples, or one. They may be negative, as differences of software stamps can be.
std::vector<double> times_at(const JsonValue& json, std::string_view key) {
  const auto value = json.find(key);
  std::vector<double> times;
  if (!value) return times;
  for (const JsonValue& item : one_or_more(*value)) {
    if (!item.is_null()) times.push_back(item.number(-kMaxMicroseconds, kMaxMicroseconds));
  }
  return times;
}

Observation::Clock clock_at(const JsonValue& json) {
  const std::string clock = json.name_at("clock");
  if (equal_ignoring_case(clock, "software")) return Observation::Clock::software;
  if (equal_ignoring_case(clock, "hardware")) return Observation::Clock::hardware;
  return Observation::Clock::unstated;
}

Observation read_observation(const JsonValue& json, Observation::Kind kind) {
  Observation o{.kind = kind,
                .t = json.number_at("t", 0, kMaxSeconds),
                .interval_s = json.number_at("interval_s", 0, kMaxSeconds),
                .src = json.at("src").name(),
                .dst = json.at("dst").name(),
                .sport = json.whole_at<uint16_t>("sport"),
                .return_sport = json.whole_at<uint16_t>("return_sport"),
                .flow_label = json.whole_at<uint32_t>("flow_label", 0xFFFFF),
                .size = json.whole_at<uint32_t>("size"),
                .tclass = json.whole_at<uint8_t>("tclass"),
                .lost = json.whole_at("lost", kMaxPackets).value_or(0),
                .lost_forward = json.whole_at("lost_forward", kMaxPackets),
                .lost_return = json.whole_at("lost_return", kMaxPackets),
                .lost_in_runs = json.whole_at("lost_in_runs", kMaxPackets).value_or(0),
                .rtt_us = times_at(json, "rtt_us"),
                .responder_us = times_at(json, "responder_us"),
                .prober_us = times_at(json, "prober_us"),
                .clock = clock_at(json),
                .path = path_at(json, "path"),
                .return_path = path_at(json, "return_path")};
  const auto sent = json.whole_at("sent", kMaxPackets);
  o.sent = sent.value_or(0);
  if (o.lost > o.sent) {
    json.at("lost").refuse(sent ? fmt::format("it cannot be more than \"sent\", {}", o.sent)
                                : "add \"sent\", the count that it is a part of");
  }
  if (o.lost_forward.value_or(0) + o.lost_return.value_or(0) > o.lost) {
    throw Error(R"("lost_forward" and "lost_return" add up to more than "lost"; correct them)");
  }
  if (o.lost_in_runs > o.lost)
    json.at("lost_in_runs").refuse(fmt::format("it cannot be more than \"lost\", {}", o.lost));
  return o;
}

RecordingHeader read_header(const JsonValue& json) {
  const JsonValue version = json.at("version");
  const RecordingHeader header{.version = version.whole(UINT32_MAX)};
  if (header.version > RecordingHeader::kVersion) {
    version.refuse(
        fmt::format("this release reads recordings up to version {}, so upgrade graylink",
                    RecordingHeader::kVersion));
  }
  return header;
}

// Whether a line above the first record is a damaged record and not a title.
bool mentions_a_field(std::string_view line) {
  return line.find(R"("src":)") != std::string_view::npos ||
         line.find(R"("dst":)") != std::string_view::npos;
}

}  // namespace

std::optional<Path> path_at(const JsonValue& json, std::string_view key) {
  const auto list = json.find(key);
  if (!list) return std::nullopt;
  Path path;
  for (const JsonValue& hop : list->items()) {
    if (path.size() == kMaxPathHops)
      list->refuse(fmt::format("give at most {} hops", kMaxPathHops));
    path.push_back(read_hop(hop));
  }
  return path;
}

Record read_record(const JsonValue& json) {
  const std::string kind = name_key(json.name_at("kind"));
  if (kind.empty() || kind == "flow") return read_observation(json, Observation::Kind::flow);
  if (is_job_kind(kind)) return read_job_record(json, kind);
  if (kind == "probe") return read_observation(json, Observation::Kind::probe);
  if (kind == "counters") return read_port_record(json);
  if (kind == "circuit") return std::make_shared<const CircuitRecord>(read_circuit_record(json));
  if (auto record = drift::read_record(kind, json)) return std::move(*record);
  if (kind == "recording") return read_header(json);
  if (kind == "absent") {
    const auto reason = json.find("reason");
    return AbsenceRecord{json.at("name").name(), std::string(reason ? reason->text() : "")};
  }
  if (kind == "nic") {
    return NicRecord{json.at("name").name(),
                     {.host = json.name_at("host"),
                      .device = json.name_at("device"),
                      .ip = name_key(json.name_at("ip")),
                      .guid = name_key(json.name_at("guid"))}};
  }
  if (kind == "topology") {
    TopologyRecord record;
    read_topology(json, record.topology);
    return record;
  }
  if (auto traced = read_driver_record(json))
    return std::make_shared<const DriverRecord>(std::move(*traced));
  return UnknownRecord{kind};
}

ReadSummary read_records(LineReader& lines, const std::function<void(const Record&)>& visit) {
  ReadSummary summary;
  JsonParser parser;
  bool is_recording = false;
  uint64_t first_title_line = 0;
  while (const auto line = lines.next()) {
    if (summary.records == 0 && !line->starts_with('{') && !mentions_a_field(*line)) {
      if (first_title_line == 0 && !line->empty()) first_title_line = lines.line_number();
      if (lines.line_number() > kMaxTitleLines && first_title_line > 0) break;
      continue;
    }
    if (line->empty() || line->starts_with('#') || is_paste_trailer(*line)) continue;
    try {
      const Record record = read_record(parser.parse(*line));
      is_recording = is_recording || std::holds_alternative<RecordingHeader>(record);
      visit(record);
      ++summary.records;
    } catch (const JsonSyntaxError& error) {
      summary.cut_off = is_recording && lines.unterminated();
      if (summary.cut_off) break;
      throw Error("{}:{}:{}: {}; write one whole JSON object on each line (`jq -c` does)",
                  lines.name(), lines.line_number(), error.column, error.what());
    } catch (const Error& error) {
      throw Error("{}:{}: {}", lines.name(), lines.line_number(), error.what());
    }
  }
  if (summary.records == 0 && first_title_line > 0) {
    throw Error(
        "{}:{}: this is not a file of observations; give one JSON object a line, as "
        "`graylink check --record` writes",
        lines.name(), first_title_line);
  }
  return summary;
}

}  // namespace graylink
