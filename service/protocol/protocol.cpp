// The binary form of every message between a hub or rank 0 and its agents.
#include "service/protocol/protocol.hpp"

#include <algorithm>
#include <array>

#include "base/log.hpp"
#include "core/records/record_json.hpp"
#include "core/util/text.hpp"
#include "service/check/load.hpp"
#include "service/protocol/wire.hpp"

namespace graylink::service {
namespace wire {
namespace {

constexpr uint32_t kMaxQpn = 0xFFFFFF;
constexpr uint32_t kMaxMtu = 4096;
constexpr size_t kMaxLanes = 1024;
constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kMaxNeighbourBytes = size_t{256} << 10;
constexpr float kMaxProbes = 1e9;

// What is written is trusted, and what is read is checked.
template <class Io>
void expect(Io& /*io*/, bool holds, std::string_view what) {
  if constexpr (Io::kReads) Reader::require(holds, what);
}

bool fit(const auto&... names) {
  return ((names.size() <= kMaxNameBytes) && ...);
}

}  // namespace

// clang-format off
constexpr auto last_of(Tag /*tag*/, verbs::Network /*any*/) { return verbs::Network::ipv6; }
constexpr auto last_of(Tag /*tag*/, Observation::Kind /*any*/) { return Observation::Kind::probe; }
constexpr auto last_of(Tag /*tag*/, Observation::Clock /*any*/) { return Observation::Clock::hardware; }
constexpr auto last_of(Tag /*tag*/, HubOrders::Phase /*any*/) { return HubOrders::Phase::leave; }
constexpr auto last_of(Tag /*tag*/, LoadStep /*any*/) { return LoadStep::write; }
// A later release may count more kinds, which are dropped once read.
constexpr auto last_of(Tag /*tag*/, Count /*any*/) { return UINT8_MAX; }
// clang-format on

void fields(auto& io, Is<verbs::Peer> auto& peer) {
  io(peer.ip, peer.lid, peer.qpn, peer.key);
  expect(io, fit(peer.ip) && peer.qpn <= kMaxQpn, "an address is out of range");
}

void fields(auto& io, Is<verbs::Endpoint> auto& nic) {
  io(nic.device, nic.guid, nic.network, nic.address, nic.mtu, nic.lanes);
  expect(io,
         !nic.device.empty() && fit(nic.device, nic.guid) && nic.mtu <= kMaxMtu &&
             !nic.lanes.empty() && nic.lanes.size() <= kMaxLanes,
         "a NIC is out of range");
}

void fields(auto& io, Is<NicIdentity> auto& nic) {
  io(nic.host, nic.device, nic.ip, nic.guid);
  expect(io, fit(nic.host, nic.device, nic.ip, nic.guid), "a name is too long");
}

void fields(auto& io, Is<Introduction> auto& it) {
  io(it.release, it.nics, it.counted, it.neighbours, it.problems);
  const auto is_short = [](const std::string& text) { return text.size() <= kMaxTextBytes; };
  expect(io,
         fit(it.release) && std::max(it.nics.size(), it.counted.size()) <= kMaxNicsPerAgent &&
             it.neighbours.size() <= kMaxNeighbourBytes &&
             it.problems.size() <= 2 * kMaxNicsPerAgent &&
             std::ranges::all_of(it.problems, is_short),
         "an agent has more than 256 ports, or says too much of them");
}

// Most of a tally is usually zero, so a mask says which of its numbers follow.
template <class Io>
void fields(Io& io, Is<TaskTally> auto& it) {
  auto& t = it.tally;
  const std::array numbers{&t.timed,        &t.low_us,      &t.spread_us,      &t.responder_us,
                           &t.prober_us,    &t.late,        &t.late_us,        &t.lost,
                           &t.lost_forward, &t.lost_return, &t.lost_in_outages};
  auto sent = static_cast<uint32_t>(t.sent);
  uint32_t mask = (it.large ? 1 : 0) | (t.knows_direction ? 2 : 0) | (t.software_clock ? 4 : 0);
  for (size_t i = 0; i < numbers.size(); ++i) mask |= *numbers[i] != 0 ? 8U << i : 0;
  io(it.task, sent, mask);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if ((mask & 8U << i) == 0) continue;
    io(*numbers[i]);
    const float least = numbers[i] == &t.low_us ? -kMaxProbes : 0;
    expect(io, *numbers[i] >= least && *numbers[i] <= kMaxProbes, "a tally is out of range");
  }
  if constexpr (Io::kReads) {
    t.sent = sent;
    it.large = (mask & 1) != 0;
    t.knows_direction = (mask & 2) != 0;
    t.software_clock = (mask & 4) != 0;
  }
  expect(io, t.lost <= t.sent && t.lost_forward + t.lost_return <= t.lost && t.late <= t.timed,
         "a tally does not add up");
}

void fields(auto& io, Is<Hop> auto& hop) {
  io(hop.name, hop.port);
  expect(io, fit(hop.name, hop.port), "a name is too long");
}

void fields(auto& io, Is<Observation> auto& o) {
  io(o.kind, o.t, o.interval_s, o.src, o.dst, o.sport, o.return_sport, o.flow_label, o.size,
     o.tclass, o.sent, o.lost, o.lost_forward, o.lost_return, o.lost_in_runs, o.rtt_us,
     o.responder_us, o.prober_us, o.clock, o.path, o.return_path);
  const auto is_short = [](const auto& path) { return !path || path->size() <= kMaxPathHops; };
  expect(io,
         fit(o.src, o.dst) && o.lost <= o.sent && is_short(o.path) && is_short(o.return_path) &&
             o.lost_forward.value_or(0) + o.lost_return.value_or(0) <= o.lost &&
             o.lost_in_runs <= o.lost,
         "an observation is out of range");
}

void fields(auto& io, Is<PcieLink> auto& link) {
  io(link.gts, link.width);
}

void fields(auto& io, Is<Light> auto& light) {
  io(light.dbm, light.low_dbm, light.high_dbm);
}

// An agent's ports are all NICs.
template <class Io>
void fields(Io& io, Is<PortRecord> auto& port) {
  io(port.t, port.interval_s, port.node, port.model, port.counts, port.others, port.up,
     port.rate_gbps, port.pcie, port.max_pcie, port.rx_light, port.tx_light);
  expect(io, fit(port.model), "a name is too long");
  if constexpr (Io::kReads) {
    port.counts.erase(port.counts.lower_bound(static_cast<Count>(kCountKinds)), port.counts.end());
  }
}

void fields(auto& io, Is<AgentReport> auto& r) {
  io(r.rank, r.ranks, r.host, r.scope, r.instance, r.sequence, r.tasks_version, r.introduction,
     r.interval_s, r.tallies, r.observations, r.ports, r.disturbed, r.finished,
     r.footprint.cpu_ratio, r.footprint.resident_bytes, r.footprint.spooled_bytes, r.records,
     r.load);
  expect(io, r.records.size() <= kMaxReportRecordBytes, "a report has over 1 MiB of records");
  expect(io, !r.host.empty() && fit(r.host, r.scope) && r.ranks <= kMaxRanks && r.interval_s >= 0,
         "a report is out of range");
}

void fields(auto& io, Is<Assignment> auto& it) {
  auto& task = it.task;
  io(it.prober, task.id, task.src, task.dst, task.peer, task.service.tclass, task.service.sl,
     task.lane, task.return_lane, task.return_sport, task.large_size, task.extra_rate,
     task.trace_gap_s);
  expect(io,
         task.id <= INT32_MAX && task.service.sl <= 15 && task.large_size <= kMaxMtu &&
             task.trace_gap_s >= 0 && task.trace_gap_s <= 1e6 &&
             (task.extra_rate == 0 || (task.extra_rate >= 0.01 && task.extra_rate <= 1e4)),
         "a task is out of range");
}

void fields(auto& io, Is<HubOrders> auto& o) {
  io(o.phase, o.report_after_ms, o.introduce, o.tasks_version, o.assignments, o.packets_per_second,
     o.exit_status, o.load);
  expect(io,
         o.report_after_ms <= 60'000 && o.packets_per_second >= 1 && o.packets_per_second <= 1e5,
         "the orders are out of range");
}

void fields(auto& io, Is<verbs::LoadConnection::Offer> auto& it) {
  io(it.qpn, it.rkey, it.address);
}

void fields(auto& io, Is<LoadOrder::End> auto& it) {
  auto& way = it.way;
  io(it.prober, it.writes, way.peer.ip, way.peer.lid, way.service.tclass, way.service.sl, way.mtu,
     way.sport, it.remote);
}

void fields(auto& io, Is<LoadOrder> auto& it) {
  io(it.number, it.step, it.ends);
}

void fields(auto& io, Is<LoadAnswer::End> auto& it) {
  io(it.prober, it.offer, it.gbps, it.problem);
}

void fields(auto& io, Is<LoadAnswer> auto& it) {
  io(it.number, it.ends);
}

}  // namespace wire

constexpr std::string_view kRemedy = "run the same release of graylink on every host";

std::string take_report_lines(std::vector<Record>& records) {
  constexpr size_t kMostWaiting = 20'000;
  std::string lines;
  auto next = records.begin();
  for (; next != records.end(); ++next) {
    const std::string line = to_line(*next);
    if (line.size() > kMaxReportRecordBytes) {
      log::warn("leaving out a record of over 1 MiB");
      continue;
    }
    if (lines.size() + line.size() > kMaxReportRecordBytes) break;
    lines += line;
  }
  records.erase(records.begin(), next);
  if (records.size() > kMostWaiting) {
    log::warn("leaving out {}, as reports hold 1 MiB of them a second",
              count_of(records.size() - kMostWaiting, "record"));
    records.resize(kMostWaiting);
  }
  return lines;
}

std::string encode(const Introduction& introduction) {
  return wire::encode(kProtocolVersion, introduction);
}

std::string encode(const AgentReport& report) {
  return wire::encode(kProtocolVersion, report);
}

std::string encode(const HubOrders& orders) {
  return wire::encode(kProtocolVersion, orders);
}

AgentReport decode_report(std::string_view bytes) {
  return wire::decode<AgentReport>(kProtocolVersion, bytes, kRemedy);
}

HubOrders decode_orders(std::string_view bytes) {
  return wire::decode<HubOrders>(kProtocolVersion, bytes, kRemedy);
}

std::string encode(const LoadOrder& order) {
  return wire::encode(kProtocolVersion, order);
}

std::string encode(const LoadAnswer& answer) {
  return wire::encode(kProtocolVersion, answer);
}

LoadOrder decode_load_order(std::string_view bytes) {
  return wire::decode<LoadOrder>(kProtocolVersion, bytes, kRemedy);
}

LoadAnswer decode_load_answer(std::string_view bytes) {
  return wire::decode<LoadAnswer>(kProtocolVersion, bytes, kRemedy);
}

}  // namespace graylink::service
