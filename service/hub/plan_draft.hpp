#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/planning/follow_up.hpp"
#include "core/planning/planner.hpp"
#include "verbs/endpoint.hpp"

namespace graylink::service {

using AgentId = uint32_t;
using NicId = uint32_t;

struct PlanNic {
  AgentId agent = 0;
  NicRecord record;
  verbs::Endpoint endpoint;
  bool active = true;

  uint16_t sport(uint16_t port_slot) const {
    return endpoint.port_slots[port_slot % endpoint.port_slots.size()];
  }
};

struct TracedPath {
  std::shared_ptr<const Path> hops;
  uint8_t idle_rounds = 0;
};

// By source, destination and source port.
using TracedPaths = absl::flat_hash_map<std::tuple<NicId, NicId, uint16_t>, TracedPath>;

// A copy of all that planning needs, so that it can take its time on another thread. The ends of
// its flows, and of those that it returns, are NicIds.
struct PlanDraft {
  std::shared_ptr<const Topology> declared;
  std::vector<PlanNic> nics;
  std::vector<PlannedFlow> flows;
  TracedPaths paths;

  struct Extension {
    std::vector<PlannedFlow> flows;  // that are still missing, given the paths that are known
    double most_traces = 0;          // the paths through the busiest switch, once they are added
  };
  Extension extend() const;

  std::vector<FollowUp> follow_ups(const Verdict& verdict, double packets_per_second) const;
};

}  // namespace graylink::service
