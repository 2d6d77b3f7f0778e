#include "core/records/drift_record.hpp"

#include <absl/strings/escaping.h>

#include "core/topology/path.hpp"
#include "core/util/json_fields.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace drift {
namespace {

constexpr double kMaxGbps = 1e6;

Settings read_settings(const JsonValue& json) {
  Settings settings;
  settings.t = json.number_at("t", 0, kMaxSeconds);
  settings.nic.host = json.at("host").name();
  settings.nic.device = json.at("device").name();
  settings.nic.ip = name_key(json.name_at("ip"));
  settings.nic.guid = name_key(json.name_at("guid"));
  settings.model = json.name_at("model");
  settings.has_no_address = flag_at(json, "no_address");
  settings.of_baseline = flag_at(json, "baseline");
  if (const auto values = json.find("values")) {
    for (const auto& [key, value] : values->fields()) {
      if (settings.values.size() == Settings::kMaxValues || key.size() > kMaxNameBytes)
        values->refuse(fmt::format("give at most {}, with short names", Settings::kMaxValues));
      settings.values[name_key(key)] = value.name();
    }
  }
  for_each_at(json, "aliases", Settings::kMaxAliases,
              [&](const JsonValue& alias) { settings.aliases.push_back(alias.name()); });
  return settings;
}

Transfer read_transfer(const JsonValue& json) {
  Transfer transfer;
  transfer.src = json.at("src").name();
  transfer.dst = json.at("dst").name();
  transfer.sport = json.whole_at<uint16_t>("sport");
  transfer.gbps = json.at("gbps").number(0, kMaxGbps);
  transfer.expected_gbps = json.number_at("expected_gbps", 0, kMaxGbps);
  return transfer;
}

Baseline read_baseline(const JsonValue& json) {
  Baseline baseline{.gbps = json.number_at("gbps", 0, kMaxGbps)};
  for_each_at(json, "round_trips", Baseline::kMaxRoundTrips, [&](const JsonValue& item) {
    baseline.round_trips.push_back(
        {.links = static_cast<uint32_t>(item.at("links").whole(kMaxPathHops + 1)),
         .size = item.whole_at<uint32_t>("size").value_or(0),
         .software_clock = equal_ignoring_case(item.name_at("clock"), "software"),
         .us = item.at("us").number(-1e9, 1e9)});
  });
  return baseline;
}

ForwardingTable read_routes(const JsonValue& json) {
  ForwardingTable routes;
  routes.guid = name_key(json.at("guid").name());
  const std::string digits = name_key(json.at("ports").text());
  if (digits.size() % 2 != 0 || digits.size() > 2 * ForwardingTable::kMaxLids ||
      digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    json.at("ports").refuse("give two hexadecimal digits for each unicast LID, from 0");
  }
  const std::string bytes = absl::HexStringToBytes(digits);
  routes.ports.assign(bytes.begin(), bytes.end());
  for_each_at(json, "lids", ForwardingTable::kMaxLids, [&](const JsonValue& item) {
    const auto lid = static_cast<uint16_t>(item.at("lid").whole(ForwardingTable::kMaxLids - 1));
    routes.lids[lid] = name_key(item.at("guid").name());
  });
  return routes;
}

Json json_of(const Settings& settings) {
  Json json = {{"kind", "settings"}};
  set_known(json, "t", settings.t);
  json["host"] = settings.nic.host;
  json["device"] = settings.nic.device;
  set_known(json, "ip", settings.nic.ip);
  set_known(json, "guid", settings.nic.guid);
  set_known(json, "model", settings.model);
  set_known(json, "values", settings.values);
  set_known(json, "aliases", settings.aliases);
  if (settings.has_no_address) json["no_address"] = true;
  if (settings.of_baseline) json["baseline"] = true;
  return json;
}

Json json_of(const Transfer& transfer) {
  Json json = {{"kind", "load"}, {"src", transfer.src}, {"dst", transfer.dst}};
  set_known(json, "sport", transfer.sport);
  json["gbps"] = transfer.gbps;
  set_known(json, "expected_gbps", transfer.expected_gbps);
  return json;
}

Json json_of(const Baseline& baseline) {
  Json json = {{"kind", "baseline"}};
  for (const auto& [links, size, software_clock, us] : baseline.round_trips) {
    json["round_trips"].push_back({{"links", links},
                                   {"size", size},
                                   {"clock", software_clock ? "software" : "hardware"},
                                   {"us", us}});
  }
  set_known(json, "gbps", baseline.gbps);
  return json;
}

Json json_of(const ForwardingTable& routes) {
  Json json = {{"kind", "routes"}, {"guid", routes.guid}};
  json["ports"] = absl::BytesToHexString(std::string(routes.ports.begin(), routes.ports.end()));
  for (const auto& [lid, guid] : routes.lids)
    json["lids"].push_back({{"lid", lid}, {"guid", guid}});
  return json;
}

}  // namespace

std::string format_gbps(double gbps) {
  return gbps < 1 ? fmt::format("{:.3g} Mb/s", gbps * 1000) : fmt::format("{:.4g} Gb/s", gbps);
}

}  // namespace drift

bool read_kind(std::string_view kind, const JsonValue& json, DriftRecord& record) {
  if (kind == "settings") {
    record.content = drift::read_settings(json);
  } else if (kind == "load") {
    record.content = drift::read_transfer(json);
  } else if (kind == "baseline") {
    record.content = drift::read_baseline(json);
  } else if (kind == "routes") {
    record.content = drift::read_routes(json);
  } else {
    return false;
  }
  return true;
}

Json to_json(const DriftRecord& record) {
  return std::visit([](const auto& content) { return drift::json_of(content); }, record.content);
}

}  // namespace graylink
