#include "core/records/circuit_record.hpp"

#include "core/util/json_fields.hpp"
#include "core/util/json_writer.hpp"

namespace graylink {
namespace {

constexpr uint64_t kMaxSegments = uint64_t{1} << 50;
constexpr double kMaxTcpRttUs = 1e10;
constexpr size_t kMaxCircuitNameBytes = 1024;

std::string text_at(const JsonValue& json, std::string_view key) {
  const auto value = json.find(key);
  return std::string(value ? value->text().substr(0, kMaxCircuitNameBytes) : "");
}

}  // namespace

bool read_kind(std::string_view kind, const JsonValue& json, CircuitRecord& record) {
  if (kind != "circuit") return false;
  record.t = json.number_at("t", 0, kMaxSeconds);
  record.interval_s = json.number_at("interval_s", 0, 1e12).value_or(record.interval_s);
  record.circuit = json.name_at("circuit");
  record.from = json.at("from").name();
  record.to = json.at("to").name();
  record.utilisation = json.number_at("utilisation", 0, 1e12);
  record.reverse_utilisation = json.number_at("reverse_utilisation", 0, 1e12);
  for_each_at(json, "paths", CircuitRecord::kMaxPaths, [&](const JsonValue& item) {
    CircuitRecord::Path& path = record.paths.emplace_back();
    path.src = item.at("src").name();
    path.dst = item.at("dst").name();
    path.segments = item.at("segments").whole(kMaxSegments);
    path.resent = item.whole_at("resent", kMaxSegments).value_or(0);
    path.rtt_us = item.number_at("rtt_us", 0, kMaxTcpRttUs).value_or(0);
    path.least_rtt_us = item.number_at("least_rtt_us", 0, kMaxTcpRttUs).value_or(path.rtt_us);
    path.transit = flag_at(item, "transit");
  });
  for_each_at(json, "fillers", CircuitRecord::kMaxFillers, [&](const JsonValue& item) {
    CircuitRecord::Filler& filler = record.fillers.emplace_back();
    filler.user = text_at(item, "user");
    filler.program = text_at(item, "program");
    filler.workflow = text_at(item, "workflow");
    filler.via = text_at(item, "via");
    filler.server = text_at(item, "server");
    filler.file = text_at(item, "file");
    filler.files = item.whole_at<uint64_t>("files").value_or(0);
    filler.share = item.at("share").number(0, 1);
  });
  return true;
}

Json to_json(const CircuitRecord& record) {
  Json json{{"kind", "circuit"}};
  set_known(json, "t", record.t);
  json["interval_s"] = record.interval_s;
  set_known(json, "circuit", record.circuit);
  json["from"] = record.from;
  json["to"] = record.to;
  set_known(json, "utilisation", record.utilisation);
  set_known(json, "reverse_utilisation", record.reverse_utilisation);
  for (const CircuitRecord::Path& path : record.paths) {
    json["paths"].push_back({{"src", path.src},
                             {"dst", path.dst},
                             {"segments", path.segments},
                             {"resent", path.resent},
                             {"rtt_us", path.rtt_us},
                             {"least_rtt_us", path.least_rtt_us},
                             {"transit", path.transit}});
  }
  for (const CircuitRecord::Filler& filler : record.fillers) {
    json["fillers"].push_back({{"user", filler.user},
                               {"program", filler.program},
                               {"workflow", filler.workflow},
                               {"via", filler.via},
                               {"server", filler.server},
                               {"file", filler.file},
                               {"share", filler.share}});
    if (filler.files > 1) json["fillers"].back()["files"] = filler.files;
  }
  return json;
}

}  // namespace graylink
