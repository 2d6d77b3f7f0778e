#include "core/routing.hpp"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

namespace graylink {
namespace {

// The links that a flow may take at each stage, grouped by the node that they leave.
using Stages = std::vector<std::vector<LinkId>>;

void drop_dead_ends(const Topology& fabric, Stages& links) {
  for (size_t stage = links.size(); stage-- > 1;) {
    if (links[stage - 1].size() == 1) continue;
    absl::flat_hash_set<NodeId> onward;
    for (const LinkId link : links[stage]) onward.insert(fabric.from(link).node);
    std::erase_if(links[stage - 1],
                  [&](LinkId link) { return !onward.contains(fabric.to(link).node); });
  }
}

Route divide_evenly(const Topology& fabric, NodeId src, const Stages& links) {
  Route route;
  absl::flat_hash_map<NodeId, double> here{{src, 1.0}};
  for (size_t stage = 0; stage < links.size(); ++stage) {
    absl::flat_hash_map<NodeId, double> next;
    for (auto first = links[stage].begin(); first != links[stage].end();) {
      const NodeId node = fabric.from(*first).node;
      const auto last = std::find_if(first, links[stage].end(),
                                     [&](LinkId link) { return fabric.from(link).node != node; });
      const double share = here[node] / static_cast<double>(last - first);
      for (; first != last; ++first) {
        next[fabric.to(*first).node] += share;
        if (share < Router::kLeastShare) continue;
        route.push_back({*first, static_cast<float>(share), static_cast<uint8_t>(stage)});
      }
    }
    here = std::move(next);
  }
  return route;
}

}  // namespace

std::optional<NodeId> Router::only_switch_of(NodeId node) const {
  const std::span<const LinkId> links = fabric_.links_from(node);
  if (!fabric_.node(node).is_nic() || links.size() != 1) return std::nullopt;
  const NodeId neighbour = fabric_.to(links.front()).node;
  return fabric_.node(neighbour).is_nic() ? std::nullopt : std::optional(neighbour);
}

const Router::Distances& Router::distances_to(NodeId target) {
  Distances& distances = distances_[target];
  if (!distances.empty()) return distances;
  distances.assign(fabric_.nodes().size(), kUnreachable);
  distances[target] = 0;
  std::vector<NodeId> queue{target};
  for (size_t next = 0; next < queue.size(); ++next) {
    const NodeId node = queue[next];
    if (distances[node] + 2 == kUnreachable) break;
    for (const LinkId link : fabric_.links_from(node)) {
      const NodeId neighbour = fabric_.to(link).node;
      if (distances[neighbour] != kUnreachable) continue;
      distances[neighbour] = static_cast<uint8_t>(distances[node] + 1);
      if (!fabric_.node(neighbour).is_nic()) queue.push_back(neighbour);
    }
  }
  return distances;
}

uint8_t Router::distance(NodeId from, NodeId to) {
  if (from == to) return 0;
  // The NICs of one switch share its table.
  const auto edge = only_switch_of(to);
  const uint8_t found = distances_to(edge.value_or(to))[from];
  return edge && found != kUnreachable ? static_cast<uint8_t>(found + 1) : found;
}

// The route over the links that `allowed(stage, link)` admits.
template <class Allowed>
std::optional<Route> Router::spread(NodeId src, size_t stages, NodeId dst, Allowed allowed) const {
  Stages links(stages);
  std::vector<NodeId> frontier{src};
  for (size_t stage = 0; stage < stages; ++stage) {
    std::vector<NodeId> reached;
    for (const NodeId node : frontier) {
      for (const LinkId link : fabric_.links_from(node)) {
        const NodeId next = fabric_.to(link).node;
        const bool fits = stage + 1 == stages ? next == dst : !fabric_.node(next).is_nic();
        if (!fits || !allowed(stage, link)) continue;
        links[stage].push_back(link);
        reached.push_back(next);
      }
    }
    if (reached.empty()) return std::nullopt;
    std::ranges::sort(reached);
    reached.erase(std::ranges::unique(reached).begin(), reached.end());
    frontier = std::move(reached);
  }

  drop_dead_ends(fabric_, links);
  return divide_evenly(fabric_, src, links);
}

std::optional<Route> Router::route(NodeId src, NodeId dst) {
  const size_t stages = distance(src, dst);
  if (stages == kUnreachable) return std::nullopt;
  const auto edge = only_switch_of(dst);
  const Distances& distances = distances_to(edge.value_or(dst));
  return spread(src, stages, dst, [&](size_t stage, LinkId link) {
    const size_t left = stages - stage - 1;
    return left == 0 || distances[fabric_.to(link).node] + (edge ? 1U : 0U) == left;
  });
}

std::optional<Route> Router::route(NodeId src, std::span<const Waypoint> switches,
                                   NodeId dst) const {
  if (src == dst && switches.empty()) return Route{};
  return spread(src, switches.size() + 1, dst, [&](size_t stage, LinkId link) {
    if (stage == switches.size()) return true;
    const Waypoint& hop = switches[stage];
    const NodeId next = fabric_.to(link).node;
    if (hop.node) return next == *hop.node && hop.entered_by.value_or(link) == link;
    // A silent hop is not one of the switches that answered: routes do not loop.
    return std::ranges::none_of(switches,
                                [&](const Waypoint& other) { return other.node == next; });
  });
}

}  // namespace graylink
