#include <unordered_set>

#include <fmt/core.h>

#include "cli/render/counters_view.hpp"
#include "core/records/record_json.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::cli {
namespace {

using namespace counters;

// For a key that is known to be new. operator[] would search all existing keys.
void append(Json& object, std::string key, uint64_t value) {
  object.get_ref<Json::object_t&>().emplace_back(std::move(key), value);
}

Json to_json(const std::map<Count, uint64_t>& counts) {
  Json json = Json::object();
  for (const auto& [count, value] : counts) append(json, std::string(name_of(count)), value);
  return json;
}

Json to_json(const QpSet& set) {
  Json json = {{"id", set.id}};
  set_known(json, "pid", set.pid);
  set_known(json, "program", set.program);
  json["qpns"] = set.qpns;
  json["counters"] = Json::object();
  for (const auto& [name, value] : set.counters) json["counters"][name] = value;
  return json;
}

// A name that an earlier source has used is prefixed with its source. A bond member's counter is
// prefixed with its interface.
void add_counters(const PortView& view, Json& json) {
  std::map<std::pair<const Reading*, const Counter*>, std::string> keys;
  std::unordered_set<std::string> taken;
  Json values = Json::object();
  std::vector<std::string> saturated;
  std::vector<std::string> unavailable;
  for (const Total& total : view.port->totals()) {
    const Reading& reading = *total.reading;
    std::string key = total.counter->name;
    if (view.port->id.members.size() > 1 && !reading.interface.empty()) {
      key = fmt::format("{}/{}", reading.interface, key);
    }
    while (!taken.insert(key).second) key = fmt::format("{}/{}", name_of(reading.source), key);
    keys[{&reading, total.counter}] = key;
    if (total.saturated()) saturated.push_back(key);
    if (const auto value = total.value) {
      append(values, key, *value);
    } else {
      unavailable.push_back(key);
    }
  }
  json["counters"] = std::move(values);
  json["saturated"] = saturated;
  json["unavailable"] = unavailable;
  if (!view.increments) return;

  Json rises = Json::object();
  std::vector<std::string> cleared;
  for (const auto& [total, by, fell] : view.increments->rises) {
    const auto key = keys.find({total.reading, total.counter});
    if (key == keys.end()) continue;
    if (by) append(rises, key->second, *by);
    if (fell) cleared.push_back(key->second);
  }
  set_known(json, "interval_s", view.seconds);
  json["increments"] = std::move(rises);
  json["cleared"] = cleared;
  json["counts"] = to_json(view.increments->counts);
}

void add_state(const PortView& view, Json& json) {
  const PortState state = view.port->state();
  set_known(json, "up", state.up);
  set_known(json, "state", state.logical);
  set_known(json, "physical_state", state.physical);
  set_known(json, "rate_gbps", state.rate_gbps);
  const Json record = graylink::to_json(view.record());
  for (const char* key : {"pcie", "max_pcie", "rx_light", "tx_light"}) {
    if (record.contains(key)) json[key] = record[key];
  }
  if (const auto& slot = state.slot_pcie) {
    json["slot_pcie"] = {{"gts", slot->gts}, {"width", slot->width}};
  }
  set_known(json, "fec", state.fec);
  set_known(json, "module", state.module);
  for (const Light& lane : state.rx_lanes) json["rx_lanes_dbm"].push_back(lane.dbm);
  for (const Light& lane : state.tx_lanes) json["tx_lanes_dbm"].push_back(lane.dbm);
}

void add_sources(const PortView& view, Json& json) {
  for (const Reading& reading : view.port->readings) {
    Json source = {{"source", name_of(reading.source)}, {"ok", reading.ok()}};
    set_known(source, "interface", reading.interface);
    if (!view.from_dumps) source["duration_s"] = reading.duration_s;
    set_known(source, "problem", reading.problem);
    if (reading.stuck && reading.problem.empty()) source["problem"] = "it has not answered";
    json["sources"].push_back(std::move(source));
    for (const QpSet& set : reading.qp_sets) json["qp_sets"].push_back(to_json(set));
  }
}

Json to_json(const PortView& view) {
  const PortIdentity& id = view.port->id;
  Json json = {{"device", id.device}, {"port", id.number}, {"name", id.name}};
  if (id.kind == Node::Kind::network_switch) json["switch"] = true;
  set_known(json, "host", view.host);
  set_known(json, "model", id.model);
  set_known(json, "firmware", id.firmware);
  set_known(json, "link_layer", id.link_layer);
  set_known(json, "guid", id.guid);
  set_known(json, "ip", id.ip);
  set_known(json, "interface", id.interface);
  if (id.members.size() > 1) json["members"] = id.members;
  if (id.virtual_function) json["virtual_function"] = true;
  add_state(view, json);

  const std::map<Count, uint64_t> meanings = view.port->meanings();
  for (const Count count : {Count::tx_bytes, Count::rx_bytes}) {
    if (meanings.contains(count)) json[std::string(name_of(count))] = meanings.at(count);
  }
  add_counters(view, json);
  json["meanings"] = to_json(meanings);
  for (const auto& [priority, counts] : view.port->meanings_by_priority()) {
    json["by_priority"][std::to_string(priority)] = to_json(counts);
  }
  add_sources(view, json);
  json["anomalies"] = Json::array();
  for (const Anomaly& anomaly : view.anomalies) json["anomalies"].push_back(anomaly.text);
  return json;
}

}  // namespace

std::string ports_json(const std::vector<PortView>& views,
                       const std::vector<SwitchStatus>& switches, std::optional<double> t,
                       int indent) {
  Json json = Json::object();
  set_known(json, "t", t);
  Json& ports = json["ports"] = Json::array();
  for (const PortView& view : views) ports.push_back(to_json(view));
  for (const auto& [name, problem, duration_s] : switches) {
    Json status = {{"name", name}, {"ok", problem.empty()}, {"duration_s", duration_s}};
    set_known(status, "problem", problem);
    json["switches"].push_back(std::move(status));
  }
  return dump(json, indent) + '\n';
}

}  // namespace graylink::cli
