#pragma once

#include <absl/container/flat_hash_map.h>

#include "core/planning/follow_up.hpp"
#include "sim/forwarding.hpp"
#include "sim/scenario.hpp"

namespace graylink::sim {

// One direction of a flow.
struct Leg {
  NodeId src = 0;
  NodeId dst = 0;
  uint16_t sport = 0;
  uint64_t hash = 0;
  Route taken;  // when packets are sprayed, that of one packet
  Route told;   // what the detector is told; empty if nothing
};

struct Flow {
  Leg out;
  std::optional<Leg> back;  // probes only

  double planned_rate = 0;  // probes a second, of both sizes together
  double follow_up_rate = 0;

  uint64_t packets = 0;  // a passive flow sends them all at once
  double at_s = 0;
};

// Who sends what to whom: the probes that the product's planner asks for, and a job's flows.
class Traffic {
 public:
  static constexpr uint16_t kPortSlots = 32;

  Traffic(const Fabric& fabric, const Forwarding& forwarding, const Scenario& scenario);

  // Flows are only ever added, so their indexes last.
  const std::vector<Flow>& flows() const { return flows_; }

  // Replaces the follow-up probes with those that the planner asks for after this verdict. If
  // nothing else is probing, the rest of the packet budget sweeps the whole fabric.
  void follow_up(const Verdict& verdict, double packets_per_second);

  // Sets `path` to what a traceroute of this route would give.
  void describe(const Route& route, Path& path) const;

 private:
  void cover_fabric();
  void plan(double packets_per_second);
  void add_passive(const Scenario& scenario);
  Flow& probe_flow(const PlannedFlow& planned);
  Leg probe_leg(uint32_t src, uint32_t dst, uint16_t port_slot);
  Leg leg(NodeId src, NodeId dst, uint16_t sport) const;
  PathLookup lookup();

  const Fabric& fabric_;
  const Forwarding& forwarding_;
  Paths paths_;
  uint64_t seed_;
  bool sweeps_;
  std::vector<bool> has_twin_;  // by link: whether another cable joins the same two switches
  std::vector<Flow> flows_;
  std::vector<ProbeEndpoint> endpoints_;
  std::vector<PlannedFlow> plan_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint16_t, uint16_t>, size_t> planned_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint16_t>, Route> traced_;
  Path looked_up_;
};

}  // namespace graylink::sim
