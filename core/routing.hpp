#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "core/topology.hpp"

namespace graylink {

// A link that a flow may cross. The crossings of one stage exclude each other.
struct Crossing {
  LinkId link = 0;
  float share = 1;    // the probability that the flow crosses it
  uint8_t stage = 0;  // how many links come before it
};

// The links of one direction of a flow, in stage order.
using Route = std::vector<Crossing>;

inline size_t length(const Route& route) {
  return route.empty() ? 0 : route.back().stage + size_t{1};
}

// What a trace says about one switch on the way.
struct Waypoint {
  std::optional<NodeId> node;
  std::optional<LinkId> entered_by;
};

// Works out which links a flow may cross, assuming that switches spread flows evenly over the
// shortest paths that agree with what was traced.
class Router {
 public:
  static constexpr uint8_t kUnreachable = UINT8_MAX;

  // A link that is less likely than this says nothing useful about a flow, and is left out.
  static constexpr double kLeastShare = 1.0 / 1024;

  explicit Router(const Topology& fabric) : fabric_(fabric) {}

  // The route of a flow whose path is unknown, or nothing if no cables join the two NICs.
  std::optional<Route> route(NodeId src, NodeId dst);

  // The route through these switches, or nothing if the cables do not allow it.
  std::optional<Route> route(NodeId src, std::span<const Waypoint> switches, NodeId dst) const;

  // The fewest links between two nodes, passing through switches only.
  uint8_t distance(NodeId from, NodeId to);

 private:
  using Distances = std::vector<uint8_t>;

  std::optional<NodeId> only_switch_of(NodeId node) const;
  const Distances& distances_to(NodeId target);

  template <class Allowed>
  std::optional<Route> spread(NodeId src, size_t stages, NodeId dst, Allowed allowed) const;

  const Topology& fabric_;
  absl::node_hash_map<NodeId, Distances> distances_;
};

}  // namespace graylink
