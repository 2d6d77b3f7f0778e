#include "sim/traffic.hpp"

#include <algorithm>

#include "sim/rng.hpp"

namespace graylink::sim {
namespace {

constexpr int kPlanningRounds = 4;  // of planning and tracing
constexpr size_t kVastNics = 10'000;
constexpr double kShareForDoubts = 0.8;  // of a NIC's packets, during a sweep
constexpr double kStaleShare = 0.05;
constexpr uint16_t kFirstPort = 49152;
constexpr uint16_t kPorts = 16384;

// Sizes of passive flows in packets: a Pareto distribution with a median of 13.
constexpr double kFlowShape = 1.05;
constexpr double kMinPackets = 6.72;
constexpr double kMaxPackets = 1e7;

}  // namespace

Traffic::Traffic(const Fabric& fabric, const Forwarding& forwarding, const Scenario& scenario)
    : fabric_(fabric),
      forwarding_(forwarding),
      paths_(scenario.paths),
      seed_(scenario.seed),
      sweeps_(scenario.packets_per_second == 0),
      has_twin_(fabric.lines.size()) {
  for (LinkId link = 2; link < fabric.lines.size(); ++link) {  // twins are laid side by side
    if (fabric.from(link) == fabric.from(link - 2) && fabric.to(link) == fabric.to(link - 2)) {
      has_twin_[link] = has_twin_[link - 2] = true;
    }
  }
  endpoints_.reserve(fabric.nics.size());
  for (const NodeId nic : fabric.nics) endpoints_.push_back({nic, kPortSlots});
  if (scenario.packets_per_second > 0) plan(scenario.packets_per_second);
  add_passive(scenario);
}

Leg Traffic::leg(NodeId src, NodeId dst, uint16_t sport) const {
  Leg made{.src = src, .dst = dst, .sport = sport, .hash = hash_of({seed_, src, dst, sport})};
  made.taken = forwarding_.route(src, dst, made.hash);
  const double luck = fraction_of(hash_of({made.hash}));
  if (paths_ == Paths::none || paths_ == Paths::sprayed || (paths_ == Paths::half && luck < 0.5)) {
    return made;
  }
  made.told = paths_ == Paths::mistraced ? forwarding_.route(src, dst, ~made.hash) : made.taken;
  if (paths_ == Paths::stale && luck < kStaleShare) {
    for (uint64_t salt = 1; salt < 16 && made.told == made.taken; ++salt) {
      made.told = forwarding_.route(src, dst, made.hash + salt);
    }
  }
  return made;
}

Leg Traffic::probe_leg(uint32_t src, uint32_t dst, uint16_t port_slot) {
  const auto sport = static_cast<uint16_t>(kFirstPort + (hash_of({src}) + port_slot) % kPorts);
  Leg made = leg(endpoints_[src].node, endpoints_[dst].node, sport);
  if (!made.told.empty()) traced_[{src, dst, port_slot}] = made.told;
  return made;
}

Flow& Traffic::probe_flow(const PlannedFlow& planned) {
  const auto [src, dst, port_slot, return_slot] = planned;
  const auto [entry, is_new] =
      planned_.try_emplace({src, dst, port_slot, return_slot}, flows_.size());
  if (is_new) {
    plan_.push_back(planned);
    flows_.push_back(
        {.out = probe_leg(src, dst, port_slot), .back = probe_leg(dst, src, return_slot)});
  }
  return flows_[entry->second];
}

// A path is known only once a flow that takes it has been planned.
PathLookup Traffic::lookup() {
  return [this](uint32_t src, uint32_t dst, uint16_t port_slot) -> const Path* {
    const auto known = traced_.find({src, dst, port_slot});
    if (known == traced_.end()) return nullptr;
    describe(known->second, looked_up_);
    return &looked_up_;
  };
}

void Traffic::describe(const Route& route, Path& path) const {
  path.resize(route.empty() ? 0 : route.size() - 1);
  for (size_t i = 0; i < path.size(); ++i) {
    const Port& entered = fabric_.topology.to(route[i]);
    path[i].name = fabric_.name(entered.node);
    path[i].port = has_twin_[route[i]] ? std::string_view(entered.name) : "";
  }
}

void Traffic::cover_fabric() {
  // On a very large fabric, later rounds would take half of the run's time to add a few flows.
  const int rounds = endpoints_.size() > kVastNics ? 2 : kPlanningRounds;
  for (int round = 0; round < rounds; ++round) {
    const auto added = plan_probes(fabric_.topology, endpoints_, plan_, lookup());
    for (const PlannedFlow& flow : added) probe_flow(flow);
    if (added.empty() || traced_.empty()) break;
  }
}

void Traffic::plan(double packets_per_second) {
  cover_fabric();
  // Half of a NIC's packets are replies. It shares the rest evenly among its flows.
  std::vector<double> started(fabric_.topology.nodes().size());
  for (const Flow& flow : flows_) ++started[flow.out.src];
  for (Flow& flow : flows_) flow.planned_rate = packets_per_second / 2 / started[flow.out.src];
}

void Traffic::follow_up(const Verdict& verdict, double packets_per_second) {
  if (plan_.empty()) cover_fabric();
  const double for_doubts = sweeps_ ? packets_per_second * kShareForDoubts : packets_per_second;
  std::vector<FollowUp> wanted;
  for (int round = 0; round < kPlanningRounds; ++round) {
    const size_t known = plan_.size();
    wanted = plan_follow_ups(verdict, endpoints_, plan_, lookup(), for_doubts);
    for (const FollowUp& follow_up : wanted) probe_flow(follow_up.flow);
    if (plan_.size() == known) break;
  }
  if (sweeps_) {
    const auto sweep = plan_sweep(endpoints_.size(), plan_, wanted, packets_per_second);
    wanted.insert(wanted.end(), sweep.begin(), sweep.end());
  }
  for (Flow& flow : flows_) flow.follow_up_rate = 0;
  for (const FollowUp& follow_up : wanted) {
    probe_flow(follow_up.flow).follow_up_rate += follow_up.probes_per_second;
  }
}

void Traffic::add_passive(const Scenario& scenario) {
  Rng rng(scenario.seed, Stream::traffic);
  for (size_t left = scenario.passive_flows; left > 0;) {
    const NodeId src = rng.pick(fabric_.nics);
    const NodeId dst = rng.pick(fabric_.nics);
    if (src == dst || !forwarding_.joins(src, dst)) continue;
    const double packets = std::min(kMaxPackets, rng.pareto(kMinPackets, kFlowShape));
    flows_.push_back({.out = leg(src, dst, static_cast<uint16_t>(kFirstPort + rng.below(kPorts))),
                      .packets = static_cast<uint64_t>(std::llround(packets)),
                      .at_s = rng.uniform(0, scenario.seconds)});
    --left;
  }
}

}  // namespace graylink::sim
