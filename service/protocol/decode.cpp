// Reads the messages of agent.proto. They come from the network, so every value is checked.
#include <algorithm>

#include "core/records/record_json.hpp"
#include "core/util/text.hpp"
#include "service/protocol/agent.pb.h"
#include "service/protocol/codec.hpp"
#include "service/protocol/load.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {
namespace codec {
namespace {

constexpr uint32_t kMaxQpn = 0xFFFFFF;
constexpr uint32_t kMaxMtu = 4096;
constexpr int kMaxSourcePorts = 1024;
constexpr size_t kMaxProblemBytes = 1024;
constexpr size_t kMaxNeighbourBytes = size_t{256} << 10;
constexpr float kMaxTallyValue = 1e9;

std::string name(const std::string& text) {
  require(text.size() <= kMaxNameBytes, "a name is too long");
  return text;
}

verbs::Peer peer_of(const pb::Peer& in) {
  require(in.qpn() <= kMaxQpn, "an address is out of range");
  return {name(in.ip()), narrow<uint16_t>(in.lid()), in.qpn(), in.key()};
}

verbs::Endpoint endpoint_of(const pb::Endpoint& in) {
  require(!in.device().empty() && in.mtu() <= kMaxMtu && in.sports_size() > 0 &&
              in.sports_size() <= kMaxSourcePorts,
          "a NIC is out of range");
  return {.device = name(in.device()),
          .guid = name(in.guid()),
          .network = narrow<verbs::Network>(in.network(), pb::Endpoint::Network_MAX),
          .address = peer_of(in.address()),
          .mtu = in.mtu(),
          .port_slots = list_of(in.sports(), [](uint32_t port) { return narrow<uint16_t>(port); })};
}

NicIdentity identity_of(const pb::NicIdentity& in) {
  return {name(in.host()), name(in.device()), name(in.ip()), name(in.guid())};
}

verbs::ClassHint hint_of(const pb::ClassHint& in) {
  require(in.sl() <= 15, "a service level is above 15");
  return {
      {narrow<uint8_t>(in.tclass()), narrow<uint8_t>(in.sl())}, name(in.source()), in.is_of_qps()};
}

Introduction introduction_of(const pb::Introduction& in) {
  const auto is_short = [](const std::string& text) { return text.size() <= kMaxProblemBytes; };
  require(std::cmp_less_equal(std::max(in.nics_size(), in.counted_size()), kMaxNicsPerAgent) &&
              in.neighbours().size() <= kMaxNeighbourBytes &&
              std::cmp_less_equal(in.problems_size(), 2 * kMaxNicsPerAgent) &&
              std::all_of(in.problems().begin(), in.problems().end(), is_short),
          "an agent has more than 256 ports, or says too much of them");
  return {.release = name(in.release()),
          .nics = list_of(in.nics(), endpoint_of),
          .counted = list_of(in.counted(), identity_of),
          .neighbours = in.neighbours(),
          .problems = {in.problems().begin(), in.problems().end()},
          .job_class = if_set(in.has_job_class(), hint_of(in.job_class()))};
}

TaskTally tally_of(const pb::TaskTally& in) {
  const auto bounded = [](float value, float least = 0) {
    require(value >= least && value <= kMaxTallyValue, "a tally is out of range");
    return value;
  };
  const Tally t{.sent = static_cast<double>(in.sent()),
                .lost = bounded(in.lost()),
                .lost_forward = bounded(in.lost_forward()),
                .lost_return = bounded(in.lost_return()),
                .lost_in_outages = bounded(in.lost_in_outages()),
                .timed = bounded(in.timed()),
                .low_us = bounded(in.low_us(), -kMaxTallyValue),
                .spread_us = bounded(in.spread_us()),
                .late = bounded(in.late()),
                .late_us = bounded(in.late_us()),
                .responder_us = bounded(in.responder_us()),
                .prober_us = bounded(in.prober_us()),
                .train_us = {bounded(in.train_us()), bounded(in.return_train_us())},
                .trains = narrow<uint16_t>(in.trains()),
                .knows_direction = !in.direction_unknown(),
                .software_clock = in.software_clock()};
  require(t.lost <= t.sent && t.lost_forward + t.lost_return <= t.lost && t.late <= t.timed,
          "a tally does not add up");
  return {in.task(), in.large(), t};
}

Path path_of(const pb::Path& in) {
  require(std::cmp_less_equal(in.hops_size(), kMaxPathHops), "a path is too long");
  return list_of(in.hops(),
                 [](const pb::Hop& it) { return Hop{name(it.name()), name(it.port())}; });
}

Observation observation_of(const pb::Observation& in) {
  require(in.lost() <= in.sent() && in.lost_forward() <= in.lost() &&
              in.lost_return() <= in.lost() - in.lost_forward() && in.lost_in_runs() <= in.lost(),
          "an observation is out of range");
  return {.kind = narrow<Observation::Kind>(in.kind(), pb::Observation::Kind_MAX),
          .t = if_set(in.has_t(), finite(in.t())),
          .interval_s = if_set(in.has_interval_s(), finite(in.interval_s())),
          .src = name(in.src()),
          .dst = name(in.dst()),
          .sport = if_set(in.has_sport(), narrow<uint16_t>(in.sport())),
          .return_sport = if_set(in.has_return_sport(), narrow<uint16_t>(in.return_sport())),
          .flow_label = if_set(in.has_flow_label(), in.flow_label()),
          .size = if_set(in.has_size(), in.size()),
          .tclass = if_set(in.has_tclass(), narrow<uint8_t>(in.tclass())),
          .sent = in.sent(),
          .lost = in.lost(),
          .lost_forward = if_set(in.has_lost_forward(), in.lost_forward()),
          .lost_return = if_set(in.has_lost_return(), in.lost_return()),
          .lost_in_runs = in.lost_in_runs(),
          .rtt_us = list_of(in.rtt_us(), finite<double>),
          .responder_us = list_of(in.responder_us(), finite<double>),
          .prober_us = list_of(in.prober_us(), finite<double>),
          .train_us = list_of(in.train_us(), finite<double>),
          .return_train_us = list_of(in.return_train_us(), finite<double>),
          .clock = narrow<Observation::Clock>(in.clock(), pb::Observation::Clock_MAX),
          .path = if_set(in.has_path(), path_of(in.path())),
          .return_path = if_set(in.has_return_path(), path_of(in.return_path()))};
}

PcieLink pcie_of(const pb::PcieLink& in) {
  return {finite(in.gts()), narrow<uint8_t>(in.width())};
}

Light light_of(const pb::Light& in) {
  return {finite(in.dbm()), if_set(in.has_low_dbm(), finite(in.low_dbm())),
          if_set(in.has_high_dbm(), finite(in.high_dbm()))};
}

Transceiver transceiver_of(const pb::Transceiver& in) {
  const auto lanes = [](const auto& values) {
    require(std::cmp_less_equal(values.size(), Transceiver::kMaxLanes),
            "a module has over 8 lanes");
    return list_of(values, finite<double>);
  };
  return {name(in.name()),
          name(in.serial()),
          if_set(in.has_celsius(), finite(in.celsius())),
          if_set(in.has_max_celsius(), finite(in.max_celsius())),
          lanes(in.rx_dbm()),
          lanes(in.tx_dbm()),
          lanes(in.bias_ma())};
}

PortRecord port_of(const pb::PortRecord& in) {
  PortRecord port{.t = if_set(in.has_t(), finite(in.t())),
                  .interval_s = if_set(in.has_interval_s(), finite(in.interval_s())),
                  .node = in.node(),
                  .model = name(in.model()),
                  .up = if_set(in.has_up(), in.up()),
                  .rate_gbps = if_set(in.has_rate_gbps(), finite(in.rate_gbps())),
                  .pcie = if_set(in.has_pcie(), pcie_of(in.pcie())),
                  .max_pcie = if_set(in.has_max_pcie(), pcie_of(in.max_pcie())),
                  .rx_light = if_set(in.has_rx_light(), light_of(in.rx_light())),
                  .tx_light = if_set(in.has_tx_light(), light_of(in.tx_light())),
                  .module = if_set(in.has_module(), transceiver_of(in.module()))};
  for (const pb::PortRecord::Count& count : in.counts()) {
    if (count.kind() < kCountKinds) port.counts[static_cast<Count>(count.kind())] = count.value();
  }
  for (const pb::PortRecord::Other& other : in.others()) port.others[other.name()] = other.value();
  return port;
}

AgentReport report_of(const pb::AgentReport& in) {
  require(in.records().size() <= kMaxReportRecordBytes, "a report has over 1 MiB of records");
  require(!in.host().empty() && in.ranks() <= kMaxRanks && in.interval_s() >= 0,
          "a report is out of range");
  return {.rank = in.rank(),
          .ranks = in.ranks(),
          .host = name(in.host()),
          .scope = name(in.scope()),
          .instance = in.instance(),
          .sequence = in.sequence(),
          .tasks_version = in.tasks_version(),
          .introduction = if_set(in.has_introduction(), introduction_of(in.introduction())),
          .interval_s = finite(in.interval_s()),
          .tallies = list_of(in.tallies(), tally_of),
          .samples = list_of(in.samples(), observation_of),
          .observations = list_of(in.observations(), observation_of),
          .ports = list_of(in.ports(), port_of),
          .stalled = in.stalled(),
          .finished = in.finished(),
          .footprint = {finite(in.cpu_ratio()), in.resident_bytes(), in.spooled_bytes()},
          .records = in.records(),
          .load = in.load()};
}

Assignment assignment_of(const pb::Assignment& in) {
  require(in.id() <= INT32_MAX && in.sl() <= 15 && in.large_size() <= kMaxMtu &&
              in.trace_gap_s() >= 0 && in.trace_gap_s() <= 1e6 &&
              (in.extra_rate() == 0 || (in.extra_rate() >= 0.01 && in.extra_rate() <= 1e4)),
          "a task is out of range");
  return {in.prober(),
          {.id = in.id(),
           .src = in.src(),
           .dst = in.dst(),
           .peer = peer_of(in.peer()),
           .service = {narrow<uint8_t>(in.tclass()), narrow<uint8_t>(in.sl())},
           .port_slot = narrow<uint16_t>(in.slot()),
           .return_slot = narrow<uint16_t>(in.return_slot()),
           .return_sport = if_set(in.has_return_sport(), narrow<uint16_t>(in.return_sport())),
           .large_size = in.large_size(),
           .extra_rate = in.extra_rate(),
           .extra_trains = in.extra_trains(),
           .trace_gap_s = in.trace_gap_s()}};
}

HubOrders orders_of(const pb::HubOrders& in) {
  require(in.report_after_ms() <= 60'000 && in.packets_per_second() >= 1 &&
              in.packets_per_second() <= 1e5,
          "the orders are out of range");
  return {.phase = narrow<HubOrders::Phase>(in.phase(), pb::HubOrders::Phase_MAX),
          .report_after_ms = in.report_after_ms(),
          .introduce = in.introduce(),
          .tasks_version = in.tasks_version(),
          .assignments = if_set(in.reassigns(), list_of(in.assignments(), assignment_of)),
          .packets_per_second = in.packets_per_second(),
          .exit_status = narrow<uint8_t>(in.exit_status()),
          .load = in.load(),
          .trace_round = in.trace_round()};
}

verbs::LoadConnection::Offer offer_of(const pb::LoadOffer& in) {
  return {in.qpn(), in.rkey(), in.address()};
}

LoadOrder load_order_of(const pb::LoadOrder& in) {
  const auto end_of = [](const pb::LoadOrder::End& end) -> LoadOrder::End {
    return {.prober = end.prober(),
            .writes = end.writes(),
            .way = {.peer = {end.peer_ip(), narrow<uint16_t>(end.peer_lid())},
                    .service = {narrow<uint8_t>(end.tclass()), narrow<uint8_t>(end.sl())},
                    .mtu = end.mtu(),
                    .sport = narrow<uint16_t>(end.sport())},
            .remote = offer_of(end.remote())};
  };
  return {in.number(), narrow<LoadStep>(in.step(), pb::LoadOrder::Step_MAX),
          list_of(in.ends(), end_of)};
}

LoadAnswer load_answer_of(const pb::LoadAnswer& in) {
  const auto end_of = [](const pb::LoadAnswer::End& end) -> LoadAnswer::End {
    return {end.prober(), offer_of(end.offer()), finite(end.gbps()), end.problem()};
  };
  return {in.number(), list_of(in.ends(), end_of)};
}

template <class Value, class Message>
Value decode(std::string_view bytes, Value (*convert)(const Message&)) {
  const Owned<Message> message;
  parse(kProtocolVersion, bytes, "run the same release of graylink on every host", *message);
  return convert(*message);
}

}  // namespace
}  // namespace codec

AgentReport decode_report(std::string_view bytes) {
  return codec::decode(bytes, codec::report_of);
}

HubOrders decode_orders(std::string_view bytes) {
  return codec::decode(bytes, codec::orders_of);
}

LoadOrder decode_load_order(std::string_view bytes) {
  return codec::decode(bytes, codec::load_order_of);
}

LoadAnswer decode_load_answer(std::string_view bytes) {
  return codec::decode(bytes, codec::load_answer_of);
}

}  // namespace graylink::service
