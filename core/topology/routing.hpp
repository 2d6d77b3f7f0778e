#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/topology/ecmp.hpp"
#include "core/topology/path.hpp"

namespace graylink {

// What a trace says about one switch on the way.
struct Waypoint {
  std::optional<NodeId> node;
  std::optional<LinkId> entered_by;
};

// A hop or a path in the fabric's terms. A hop that the fabric does not know is left open.
Waypoint waypoint(const Topology& fabric, const Hop& hop);
std::vector<Waypoint> waypoints(const Topology& fabric, const Path& path);

// Works out which links a flow may cross, assuming that switches spread flows evenly over the
// shortest paths that agree with what was traced. The fabric must not change meanwhile.
class Router {
 public:
  static constexpr uint8_t kUnreachable = UINT8_MAX;

  explicit Router(const Topology& fabric);

  // The route of a flow whose path is unknown, or nothing if no cables join the two NICs.
  std::optional<Route> route(NodeId src, NodeId dst);

  // The route through these switches, or nothing if the cables do not allow it.
  std::optional<Route> route(NodeId src, std::span<const Waypoint> switches, NodeId dst);

  // The fewest links between two nodes, passing through switches only.
  uint8_t distance(NodeId from, NodeId to);

  // 0 for a NIC, 1 for a leaf, 2 for a spine: the distance from the nearest NIC.
  uint8_t tier(NodeId node) const { return tiers_[node]; }

  NodeId head(LinkId link) const { return heads_[link]; }  // where it ends
  NodeId tail(LinkId link) const { return heads_[reverse(link)]; }
  bool is_nic(NodeId node) const { return tiers_[node] == 0; }
  bool joins_switches(LinkId link) const { return !is_nic(head(link)) && !is_nic(tail(link)); }

  const EcmpGroups& groups() const { return groups_; }

  // Whether a group is one link, or the members of one bundle.
  bool is_one_hop(GroupId group) const {
    const std::span<const LinkId> links = groups_.links(group);
    return std::ranges::all_of(links.subspan(1), [&](LinkId link) {
      return head(link) == head(links.front()) && tail(link) == tail(links.front());
    });
  }

 private:
  using Distances = std::vector<uint8_t>;  // by switch index
  using FrontierId = uint32_t;             // a set of switches that a flow may have come to

  struct Step {
    GroupId group = 0;
    FrontierId next = 0;
  };

  void find_tiers();
  NodeId stand_in_for(NodeId node) const;
  const Distances& distances_to(NodeId target);
  std::optional<GroupId> cables(NodeId from, NodeId to);
  FrontierId frontier_of(std::vector<NodeId> nodes);
  Step step_towards(NodeId target, FrontierId from, uint8_t left);
  std::optional<Route> route_with_gaps(NodeId src, std::span<const Waypoint> switches, NodeId dst);

  const Topology& fabric_;
  EcmpGroups groups_;
  std::vector<NodeId> heads_;  // by link
  std::vector<uint8_t> tiers_;
  std::vector<std::vector<NodeId>> by_tier_;
  std::vector<uint32_t> switch_index_;             // by node
  std::vector<std::vector<uint32_t>> neighbours_;  // of each switch, by switch index
  std::vector<Distances> distances_;               // by node; empty until asked for
  absl::flat_hash_map<std::pair<NodeId, NodeId>, GroupId> cables_;
  std::vector<std::vector<NodeId>> frontiers_;
  absl::flat_hash_map<std::vector<NodeId>, FrontierId> frontier_ids_;
  absl::flat_hash_map<std::tuple<NodeId, FrontierId, uint8_t>, Step> steps_;
};

}  // namespace graylink
