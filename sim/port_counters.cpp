#include "sim/port_counters.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace graylink::sim {
namespace {

constexpr double kPacketBytes = 4154;
constexpr double kPausesPerSecond = 20'000;  // of being paused
constexpr double kStrayErrorsPerSecond = 2e-4;
constexpr PcieLink kFullPcie{32, 16};

// A fixed random value for one port, log-uniform from `low` to `high`.
double trait(uint64_t hash, double low, double high) {
  return low * std::pow(high / low, fraction_of(hash));
}

}  // namespace

PortCounters::PortCounters(const Fabric& fabric, const Forwarding& forwarding,
                           std::span<const Fault> faults, const Scenario& scenario, const Job* job)
    : fabric_(fabric),
      forwarding_(forwarding),
      faults_(faults),
      job_(job),
      switch_speeds_(scenario.switch_speeds),
      seed_(scenario.seed),
      rng_(scenario.seed, Stream::counters),
      effects_(fabric.lines.size()),
      surges_(fabric.lines.size()),
      connections_of_(fabric.topology.nodes().size()) {
  for (const NodeId nic : fabric.nics) {
    for (int i = 0; i < 2; ++i) connect(nic, rng_.pick(fabric.nics));
  }
  for (const Fault& fault : faults) {
    for (const Effect& effect : fault.effects) {
      for (const LinkId link : effect.links) effects_[link].emplace_back(&fault, &effect);
    }
    if (cause_of(fault.kind) != Cause::congestion) continue;
    // Congestion comes from some connection's traffic on that link.
    const bool incast = fault.kind == FaultKind::incast;
    const size_t first = connections_.size();
    const size_t wanted = first + (incast ? 8 : 2);
    for (size_t tries = 0; tries < 8 * fabric.lines.size() && connections_.size() < wanted;
         ++tries) {
      const NodeId src = rng_.pick(fabric.nics);
      connect(src, incast ? fabric.to(fault.id) : rng_.pick(fabric.nics), fault.id);
    }
    const auto senders = std::span(connections_).subspan(first);
    for (const Connection& sender : senders) {
      for (const LinkId link : sender.route) {
        surges_[link].emplace_back(
            &fault, fabric.lines[fault.id].gbps / static_cast<double>(senders.size()));
      }
    }
  }
}

void PortCounters::connect(NodeId src, NodeId dst, std::optional<LinkId> over) {
  Route route = forwarding_.route(src, dst, rng_.bits());
  if (route.empty() || (over && std::ranges::find(route, *over) == route.end())) return;
  connections_of_[src].push_back(connections_.size());
  connections_of_[dst].push_back(connections_.size());
  const Line& line = fabric_.lines[route.front()];
  connections_.push_back({std::move(route), line.busy * line.gbps * 1e9 / 8 / kPacketBytes / 2});
}

PortCounters::State PortCounters::state(LinkId link, Span time) const {
  const Line& line = fabric_.lines[link];
  // Healthy links mark a few packets too, and some are paused now and then.
  State state{.lost = line.loss,
              .marked = line.busy * trait(hash_of({seed_, link, 1}), 1e-6, 5e-3),
              .paused = hash_of({seed_, link, 2}) % 5 == 0 ? line.busy * 1e-3 : 0,
              .gbps = line.gbps};
  if (job_ != nullptr) {
    state.marked += job_->load(link).marked;
    state.paused += job_->load(link).paused;
  }
  for (const auto& [fault, effect] : effects_[link]) {
    const double active = fault->activity(time);
    const double lost = active * effect->loss[1] * effect->tuples;
    state.lost = std::min(1.0, state.lost + lost);
    const std::optional<Cause> cause = cause_of(fault->kind);
    if (cause == Cause::corruption) state.damaged += lost;
    if (cause == Cause::congestion) {
      state.dropped += lost;
      state.marked += active * effect->queued * std::min(0.5, effect->queue_us / 400);
    }
    if (cause == Cause::pause_storm) {
      state.paused += active * effect->queued;
      state.marked += active * effect->queued * 0.2;
    }
    if (fault->kind == FaultKind::reduced_rate && active > 0)
      state.gbps = std::min(state.gbps, fault->size);
    if (cause != Cause::flap) continue;
    state.down = active;
    for (const Span& outage : fault->episodes) {
      if (outage.begin >= time.begin && outage.begin < time.end) ++state.downs;
      if (outage.begin < time.end && outage.end >= time.end) state.up = false;
    }
  }
  return state;
}

double PortCounters::packets(LinkId link, const State& state, Span time) const {
  const Line& line = fabric_.lines[link];
  double gbps = job_ != nullptr ? job_->load(link).gbps : line.busy * line.gbps;
  for (const auto& [fault, surge_gbps] : surges_[link]) gbps += surge_gbps * fault->activity(time);
  const double sending = std::max(0.0, 1 - state.paused) * (1 - state.down) * time.seconds();
  return std::min(gbps, 0.9 * state.gbps) * 1e9 / 8 / kPacketBytes * sending;
}

void PortCounters::count_cable(LinkId link, Span time, PortRecord& port) {
  const State out = state(link, time);
  const State in = state(reverse(link), time);
  // The two ends of a cable are not read at the same instant, so their counts never quite agree.
  const double sent = packets(link, out, time) * rng_.uniform(0.97, 1.03);
  const double arriving = packets(reverse(link), in, time) * rng_.uniform(0.97, 1.03);
  const double bits = in.gbps * 1e9 * time.seconds() * (1 - in.down);
  const double error_ratio = trait(hash_of({seed_, link, 3}), 1e-13, 1e-7) +
                             (in.damaged > 0 ? 1e-4 * std::pow(in.damaged, 0.1) : 0);
  const uint64_t damaged =
      rng_.poisson(arriving * in.damaged + kStrayErrorsPerSecond * time.seconds() +
                   3.0 * static_cast<double>(in.downs));
  const auto whole = [](double count) { return static_cast<uint64_t>(count); };
  const double received = arriving * (1 - in.damaged);
  port.up = out.up;
  if (out.up && (switch_speeds_ || port.kind == Node::Kind::nic)) port.rate_gbps = out.gbps;
  port.counts = {
      {Count::tx_packets, whole(sent)},
      {Count::rx_packets, whole(received)},
      {Count::tx_bytes, whole(sent * kPacketBytes)},
      {Count::rx_bytes, whole(received * kPacketBytes)},
      {Count::crc_errors, damaged},
      {Count::fec_corrected_bits, rng_.poisson(bits * error_ratio)},
      {Count::fec_uncorrected, damaged},
      {Count::rx_bits, whole(bits)},
      {Count::link_downs, out.downs},
      {Count::pauses_sent, rng_.poisson(in.paused * time.seconds() * kPausesPerSecond)},
      {Count::pauses_received, rng_.poisson(out.paused * time.seconds() * kPausesPerSecond)},
      {Count::rx_discards, 0},
      {Count::tx_discards, rng_.poisson(sent * out.dropped)}};
  if (port.kind == Node::Kind::nic) {
    port.counts[Count::pause_sent_us] = whole(in.paused * time.seconds() * 1e6);
    port.counts[Count::pause_received_us] = whole(out.paused * time.seconds() * 1e6);
  } else if (seed_ % 2 == 0) {  // not every make of switch counts what it marks
    port.counts[Count::ecn_marks] = rng_.poisson(sent * out.marked);
  }
}

void PortCounters::count_transport(NodeId nic, Span time, PortRecord& port) {
  std::array<double, 2> losses{};  // of what it sent, and of what it was sent
  std::array<double, 2> marks{};
  double stalled = 0;
  for (const size_t index : connections_of_[nic]) {
    const Connection& connection = connections_[index];
    double lost = 0;
    double marked = 0;
    double down = 0;
    for (const LinkId link : connection.route) {
      const State here = state(link, time);
      lost += here.lost - here.down;
      marked += here.marked;
      down = std::max(down, here.down);
    }
    // Go-back-N slows a connection down, and one NAK covers a run of losses.
    const double count = connection.packets_per_second * time.seconds() / (1 + 200 * lost);
    const bool sends = fabric_.from(connection.route.front()) == nic;
    losses.at(sends ? 0 : 1) += count * std::clamp(lost, 0.0, 1.0);
    marks.at(sends ? 0 : 1) += count * std::min(marked, 1.0);
    if (sends) stalled += down * time.seconds();
  }
  constexpr double kTimeoutSeconds = 0.067;
  const bool slow_receiver = hash_of({seed_, nic, 4}) % 10 == 0;
  port.counts[Count::gaps_seen] = rng_.poisson(losses[1]);
  port.counts[Count::naks_received] = rng_.poisson(losses[0]);
  port.counts[Count::timeouts] = rng_.poisson(losses[0] / 500 + stalled / kTimeoutSeconds);
  port.counts[Count::rnr] = rng_.poisson(slow_receiver ? 20 * time.seconds() : 0);
  port.counts[Count::ecn_marks] = rng_.poisson(marks[1]);
  port.counts[Count::cnp_sent] = rng_.poisson(marks[1] / 3);
  port.counts[Count::cnp_received] = rng_.poisson(marks[0] / 3);

  port.pcie = port.max_pcie = kFullPcie;
  for (const Fault& fault : faults_) {
    if (fault.kind == FaultKind::slow_pcie && fault.id == nic && fault.activity(time) > 0) {
      port.pcie = nic % 2 == 0 ? PcieLink{32, 8} : PcieLink{8, 16};
    }
  }
}

PortRecord PortCounters::read(LinkId link, Span time) {
  const Port& end = fabric_.topology.from(link);
  const Node& node = fabric_.topology.node(end.node);
  PortRecord port{
      .interval_s = time.seconds(),
      .kind = node.kind,
      .node = node.name,
      .port = end.name,
      .model = fmt::format("{}-{}g", node.is_nic() ? "nic" : "switch", fabric_.lines[link].gbps)};
  count_cable(link, time, port);
  if (node.is_nic()) count_transport(end.node, time, port);
  return port;
}

}  // namespace graylink::sim
