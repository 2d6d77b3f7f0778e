#pragma once

#include "core/planning/planner.hpp"
#include "core/topology/routing.hpp"
#include "core/util/random.hpp"

namespace graylink {

// Where the NICs that can probe are, which flows they have, and where to put another. Both planners
// work on this.
class ProbeMap {
 public:
  // The endpoints on one switch. A NIC that is cabled to another NIC is its own edge.
  struct Edge {
    NodeId node = 0;
    std::vector<uint32_t> members;
    size_t load = 0;  // the flows that they send or answer
  };

  static constexpr uint16_t kUntraced = UINT16_MAX;  // a port slot that stands for a new one

  // One direction of a flow.
  struct Leg {
    uint32_t src = 0;
    uint32_t dst = 0;
    uint16_t port_slot = 0;
  };

  ProbeMap(const Topology& fabric, std::span<const ProbeEndpoint> endpoints,
           std::span<const PlannedFlow> plan, const PathLookup& traced);

  static std::array<Leg, 2> legs_of(const PlannedFlow& flow) {
    return {{{flow.src, flow.dst, flow.port_slot}, {flow.dst, flow.src, flow.return_slot}}};
  }

  const Router& router() const { return router_; }
  const std::vector<Edge>& edges() const { return edges_; }
  std::optional<uint32_t> edge_of(uint32_t endpoint) const { return edge_of_[endpoint]; }
  std::optional<uint32_t> endpoint_at(NodeId node) const { return endpoint_at_[node]; }
  size_t started(uint32_t endpoint) const { return started_[endpoint]; }
  bool has_seen_a_trace() const { return has_seen_a_trace_; }

  // The leg as it was traced, else every shortest way. It is empty if there is none.
  Route route(const Leg& leg);

  // The edges that are fewest links from a switch.
  std::span<const uint32_t> nearest_edges(NodeId node);

  // Lightly loaded endpoints that have this link on a shortest path from the first to the second.
  // Those nearest to it are preferred, as their flows are the likeliest to cross it.
  std::optional<std::pair<uint32_t, uint32_t>> ends_over(LinkId link);

  // Adds a flow on the pair's next port slots, unless they have run out or `src` has too many
  // flows.
  std::optional<PlannedFlow> add(uint32_t src, uint32_t dst,
                                 std::optional<uint16_t> port_slot = {});

  // The same, started by the less busy end: a reply covers a link as well as a request does.
  std::optional<PlannedFlow> add_between(uint32_t a, uint32_t b);

 private:
  using Rings = std::vector<std::vector<uint32_t>>;  // of edges, by distance from a switch

  void count(const PlannedFlow& flow);
  uint16_t next_slot(uint32_t from, uint32_t to);
  const Rings& rings_around(NodeId node);

  template <class Fits>
  std::optional<uint32_t> pick(NodeId end, Fits fits);

  const Topology& fabric_;
  std::span<const ProbeEndpoint> endpoints_;
  const PathLookup& traced_;
  Router router_;
  Random random_;
  std::vector<Edge> edges_;
  std::vector<std::optional<uint32_t>> edge_of_;      // by endpoint
  std::vector<std::optional<uint32_t>> endpoint_at_;  // by node
  std::vector<size_t> started_;                       // by endpoint: the flows that it sends
  std::vector<size_t> load_;                          // and those that it sends or answers
  std::vector<Rings> rings_;                          // by node; empty until asked for
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, size_t> legs_;
  absl::flat_hash_map<std::string, Waypoint> hops_;  // those with no port, by name
  bool has_seen_a_trace_ = false;
};

}  // namespace graylink
