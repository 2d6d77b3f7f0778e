#include "service/protocol.hpp"

#include "core/json_reader.hpp"
#include "core/json_writer.hpp"
#include "core/record_json.hpp"

namespace graylink::service {
namespace {

constexpr uint32_t kMaxQpn = 0xFFFFFF;
constexpr uint32_t kMaxMtu = 4096;
constexpr size_t kMaxLanes = 1024;

template <class T>
T whole(const JsonValue& json, std::string_view key,
        uint64_t most = std::numeric_limits<T>::max()) {
  return static_cast<T>(json.at(key).whole(most));
}

template <class Enum>
Enum enumerator(const JsonValue& json, std::string_view key, Enum last) {
  return static_cast<Enum>(json.at(key).whole(static_cast<uint64_t>(last)));
}

template <class Read>
auto list(const JsonValue& json, std::string_view key, size_t most, Read read) {
  const JsonValue items = json.at(key);
  std::vector<decltype(read(json))> values;
  for (const JsonValue& item : items.items()) {
    if (values.size() == most) items.refuse(fmt::format("give at most {}", most));
    values.push_back(read(item));
  }
  return values;
}

Json peer_json(const verbs::Peer& peer) {
  return {{"ip", peer.ip}, {"lid", peer.lid}, {"qpn", peer.qpn}, {"key", peer.key}};
}

verbs::Peer read_peer(const JsonValue& json) {
  return {.ip = json.name_at("ip"),
          .lid = whole<uint16_t>(json, "lid"),
          .qpn = whole<uint32_t>(json, "qpn", kMaxQpn),
          .key = whole<uint64_t>(json, "key")};
}

Json endpoint_json(const verbs::Endpoint& nic) {
  return {{"device", nic.device},   {"guid", nic.guid},
          {"network", nic.network}, {"address", peer_json(nic.address)},
          {"mtu", nic.mtu},         {"lanes", nic.lanes}};
}

verbs::Endpoint read_endpoint(const JsonValue& json) {
  verbs::Endpoint nic{.device = json.at("device").name(),
                      .guid = json.name_at("guid"),
                      .network = enumerator(json, "network", verbs::Network::ipv6),
                      .address = read_peer(json.at("address")),
                      .mtu = whole<uint32_t>(json, "mtu", kMaxMtu),
                      .lanes = list(json, "lanes", kMaxLanes, [](const JsonValue& sport) {
                        return static_cast<uint16_t>(sport.whole(UINT16_MAX));
                      })};
  if (nic.lanes.empty()) json.at("lanes").refuse("give at least one");
  return nic;
}

Json assignment_json(const Assignment& assignment) {
  const verbs::ProbeTask& task = assignment.task;
  Json json = {{"nic", assignment.nic},
               {"src", task.src},
               {"dst", task.dst},
               {"peer", peer_json(task.peer)},
               {"tclass", task.service.tclass},
               {"sl", task.service.sl},
               {"lane", task.lane},
               {"return_lane", task.return_lane},
               {"large_size", task.large_size}};
  set_known(json, "return_sport", task.return_sport);
  return json;
}

Assignment read_assignment(const JsonValue& json) {
  return {.nic = whole<uint32_t>(json, "nic", kMaxNicsPerAgent),
          .task = {.src = json.at("src").name(),
                   .dst = json.at("dst").name(),
                   .peer = read_peer(json.at("peer")),
                   .service = {whole<uint8_t>(json, "tclass"), whole<uint8_t>(json, "sl", 15)},
                   .lane = whole<uint16_t>(json, "lane"),
                   .return_lane = whole<uint16_t>(json, "return_lane"),
                   .return_sport = json.whole_at<uint16_t>("return_sport"),
                   .large_size = whole<uint32_t>(json, "large_size", kMaxMtu)}};
}

Observation read_observation(const JsonValue& json) {
  Record record = read_record(json);
  if (!std::holds_alternative<Observation>(record)) json.refuse("send only observations");
  return std::get<Observation>(std::move(record));
}

template <class T, class Write>
Json array_of(const std::vector<T>& values, Write write) {
  Json array = Json::array();
  for (const T& value : values) array.push_back(write(value));
  return array;
}

void check_version(const JsonValue& json) {
  const JsonValue version = json.at("version");
  if (version.whole(UINT32_MAX) != kProtocolVersion) {
    version.refuse("run the same release of graylink on every host");
  }
}

}  // namespace

std::string encode(const AgentReport& report) {
  return dump(
      {{"version", kProtocolVersion},
       {"rank", report.rank},
       {"ranks", report.ranks},
       {"host", report.host},
       {"instance", report.instance},
       {"sequence", report.sequence},
       {"nics", array_of(report.nics, endpoint_json)},
       {"problem", report.problem},
       {"tasks_received", report.tasks_received},
       {"observations", array_of(report.observations, [](const Record& r) { return to_json(r); })},
       {"disturbed", report.disturbed},
       {"finished", report.finished}});
}

AgentReport decode_report(std::string_view text) {
  JsonParser parser;
  const JsonValue json = parser.parse(text);
  check_version(json);
  return {.rank = whole<uint32_t>(json, "rank", kMaxRanks - 1),
          .ranks = whole<uint32_t>(json, "ranks", kMaxRanks),
          .host = json.at("host").name(),
          .instance = whole<uint64_t>(json, "instance"),
          .sequence = whole<uint64_t>(json, "sequence"),
          .nics = list(json, "nics", kMaxNicsPerAgent, read_endpoint),
          .problem = std::string(json.at("problem").text().substr(0, 1024)),
          .tasks_received = whole<uint32_t>(json, "tasks_received"),
          .observations = list(json, "observations", SIZE_MAX, read_observation),
          .disturbed = json.at("disturbed").boolean(),
          .finished = json.at("finished").boolean()};
}

std::string encode(const HubOrders& orders) {
  return dump({{"version", kProtocolVersion},
               {"phase", orders.phase},
               {"report_after_ms", orders.report_after.count()},
               {"assignments", array_of(orders.assignments, assignment_json)},
               {"packets_per_second", orders.packets_per_second},
               {"exit_status", orders.exit_status}});
}

HubOrders decode_orders(std::string_view text) {
  JsonParser parser;
  const JsonValue json = parser.parse(text);
  check_version(json);
  return {.phase = enumerator(json, "phase", HubOrders::Phase::leave),
          .report_after = std::chrono::milliseconds(json.at("report_after_ms").whole(60'000)),
          .assignments = list(json, "assignments", SIZE_MAX, read_assignment),
          .packets_per_second = json.at("packets_per_second").number(1, 1e5),
          .exit_status = whole<int>(json, "exit_status", 255)};
}

}  // namespace graylink::service
