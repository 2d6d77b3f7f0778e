#include "core/records/port_record.hpp"

#include <array>

#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr std::array<std::string_view, kCountKinds> kCountNames{"tx_packets",
                                                                "rx_packets",
                                                                "tx_bytes",
                                                                "rx_bytes",
                                                                "gaps_seen",
                                                                "naks_received",
                                                                "timeouts",
                                                                "duplicates",
                                                                "retries_exceeded",
                                                                "rnr",
                                                                "failed_completions",
                                                                "icrc_errors",
                                                                "ecn_marks",
                                                                "cnp_sent",
                                                                "cnp_received",
                                                                "crc_errors",
                                                                "symbol_errors",
                                                                "rx_errors",
                                                                "remote_errors",
                                                                "fec_corrected_bits",
                                                                "fec_corrected_blocks",
                                                                "fec_uncorrected",
                                                                "rx_bits",
                                                                "link_downs",
                                                                "link_recoveries",
                                                                "pauses_sent",
                                                                "pauses_received",
                                                                "pause_sent_us",
                                                                "pause_received_us",
                                                                "pause_storms",
                                                                "rx_discards",
                                                                "tx_discards",
                                                                "tx_wait",
                                                                "pcie_stalls",
                                                                "driver_errors",
                                                                "rx_frames"};

std::optional<PcieLink> pcie_at(const JsonValue& json, std::string_view key) {
  const auto link = json.find(key);
  if (!link) return std::nullopt;
  return PcieLink{link->at("gts").number(0, 1e3),
                  static_cast<uint8_t>(link->at("width").whole(64))};
}

std::optional<Light> light_at(const JsonValue& json, std::string_view key) {
  const auto light = json.find(key);
  if (!light) return std::nullopt;
  return Light{light->at("dbm").number(-100, 100), light->number_at("low_dbm", -100, 100),
               light->number_at("high_dbm", -100, 100)};
}

std::optional<Transceiver> transceiver_at(const JsonValue& json, std::string_view key) {
  const auto module = json.find(key);
  if (!module) return std::nullopt;
  const auto lanes_at = [&](std::string_view name, double least, double most) {
    std::vector<double> lanes;
    if (const auto list = module->find(name)) {
      for (const JsonValue& lane : list->items()) lanes.push_back(lane.number(least, most));
    }
    lanes.resize(std::min(lanes.size(), Transceiver::kMaxLanes));
    return lanes;
  };
  return Transceiver{module->name_at("name"),
                     module->name_at("serial"),
                     module->number_at("celsius", -128, 128),
                     module->number_at("max_celsius", -128, 128),
                     lanes_at("rx_dbm", -100, 100),
                     lanes_at("tx_dbm", -100, 100),
                     lanes_at("bias_ma", 0, 1000)};
}

Json transceiver_json(const Transceiver& module) {
  Json json = Json::object();
  set_known(json, "name", module.name);
  set_known(json, "serial", module.serial);
  set_known(json, "celsius", module.celsius);
  set_known(json, "max_celsius", module.max_celsius);
  set_known(json, "rx_dbm", module.rx_dbm);
  set_known(json, "tx_dbm", module.tx_dbm);
  set_known(json, "bias_ma", module.bias_ma);
  return json;
}

void set_pcie(Json& json, const char* key, const std::optional<PcieLink>& link) {
  if (link) json[key] = {{"gts", link->gts}, {"width", link->width}};
}

void set_light(Json& json, const char* key, const std::optional<Light>& light) {
  if (!light) return;
  json[key] = {{"dbm", light->dbm}};
  set_known(json[key], "low_dbm", light->low_dbm);
  set_known(json[key], "high_dbm", light->high_dbm);
}

}  // namespace

std::string_view name_of(Count count) {
  return kCountNames.at(static_cast<size_t>(count));
}

std::optional<Count> count_named(std::string_view name) {
  for (size_t i = 0; i < kCountKinds; ++i) {
    if (equal_ignoring_case(name, kCountNames[i])) return static_cast<Count>(i);
  }
  return std::nullopt;
}

bool read_kind(std::string_view kind, const JsonValue& json, PortRecord& record) {
  if (kind != "counters") return false;
  const bool of_switch = json.find("switch").has_value();
  record = {.t = json.number_at("t", 0, kMaxSeconds),
            .interval_s = json.number_at("interval_s", 0, kMaxSeconds),
            .kind = of_switch ? Node::Kind::network_switch : Node::Kind::nic,
            .node = json.at(of_switch ? "switch" : "nic").name(),
            .port = of_switch ? json.at("port").name() : "",
            .model = json.name_at("model"),
            .rate_gbps = json.number_at("rate_gbps", 0, 1e6),
            .pcie = pcie_at(json, "pcie"),
            .max_pcie = pcie_at(json, "max_pcie"),
            .rx_light = light_at(json, "rx_light"),
            .tx_light = light_at(json, "tx_light"),
            .module = transceiver_at(json, "module")};
  if (const auto up = json.find("up")) record.up = up->boolean();
  if (const auto counts = json.find("counts")) {
    for (const auto& [name, value] : counts->fields()) {
      if (const auto count = count_named(name)) record.counts[*count] = value.whole(UINT64_MAX);
    }
  }
  if (const auto others = json.find("others")) {
    for (const auto& [name, value] : others->fields()) {
      record.others[std::string(name)] = value.whole(UINT64_MAX);
    }
  }
  return true;
}

Json to_json(const PortRecord& record) {
  Json json = {{"kind", "counters"}};
  set_known(json, "t", record.t);
  set_known(json, "interval_s", record.interval_s);
  json[record.kind == Node::Kind::nic ? "nic" : "switch"] = record.node;
  set_known(json, "port", record.port);
  set_known(json, "model", record.model);
  set_known(json, "up", record.up);
  set_known(json, "rate_gbps", record.rate_gbps);
  set_pcie(json, "pcie", record.pcie);
  set_pcie(json, "max_pcie", record.max_pcie);
  set_light(json, "rx_light", record.rx_light);
  set_light(json, "tx_light", record.tx_light);
  if (record.module) json["module"] = transceiver_json(*record.module);
  for (const auto& [count, value] : record.counts)
    json["counts"][std::string(name_of(count))] = value;
  set_known(json, "others", record.others);
  return json;
}

}  // namespace graylink
