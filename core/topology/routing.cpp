#include "core/topology/routing.hpp"

#include <algorithm>

#include "core/topology/ports.hpp"

namespace graylink {
namespace {

// A frontier of this many switches that is most of its tier is taken for all of it. A few missing
// cables would otherwise give every pair of leaves wide groups of its own.
constexpr size_t kWideFrontier = 64;

void sort_unique(std::vector<NodeId>& nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
}

}  // namespace

Waypoint waypoint(const Topology& fabric, const Hop& hop) {
  const auto node = fabric.find(hop.name);
  if (!node || fabric.node(*node).is_nic()) return {};
  const auto by_port = link_into(fabric, *node, hop.port);
  return {node, by_port ? by_port : fabric.link_into(*node, hop.name)};
}

std::vector<Waypoint> waypoints(const Topology& fabric, const Path& path) {
  std::vector<Waypoint> hops;
  hops.reserve(path.size());
  for (const Hop& hop : path) hops.push_back(waypoint(fabric, hop));
  return hops;
}

Router::Router(const Topology& fabric)
    : fabric_(fabric),
      groups_(fabric.link_count()),
      switch_index_(fabric.nodes().size()),
      distances_(fabric.nodes().size()) {
  heads_.reserve(fabric.link_count());
  for (LinkId link = 0; link < fabric.link_count(); ++link) heads_.push_back(fabric.to(link).node);
  find_tiers();
  for (NodeId node = 0; node < tiers_.size(); ++node) {
    if (is_nic(node)) continue;
    switch_index_[node] = static_cast<uint32_t>(neighbours_.size());
    neighbours_.emplace_back();
  }
  for (LinkId link = 0; link < fabric.link_count(); ++link) {
    if (joins_switches(link))
      neighbours_[switch_index_[tail(link)]].push_back(switch_index_[head(link)]);
  }
}

void Router::find_tiers() {
  tiers_.assign(fabric_.nodes().size(), kUnreachable);
  std::vector<NodeId> level;
  for (NodeId node = 0; node < tiers_.size(); ++node) {
    if (!fabric_.node(node).is_nic()) continue;
    tiers_[node] = 0;
    level.push_back(node);
  }
  while (!level.empty() && by_tier_.size() + 1 < kUnreachable) {
    by_tier_.push_back(std::exchange(level, {}));
    for (const NodeId node : by_tier_.back()) {
      for (const LinkId link : fabric_.links_from(node)) {
        if (tiers_[head(link)] != kUnreachable) continue;
        tiers_[head(link)] = static_cast<uint8_t>(by_tier_.size());
        level.push_back(head(link));
      }
    }
    std::ranges::sort(level);
  }
}

// The NICs of one switch share its table of distances.
NodeId Router::stand_in_for(NodeId node) const {
  const std::span<const LinkId> links = fabric_.links_from(node);
  return is_nic(node) && links.size() == 1 && !is_nic(head(links[0])) ? head(links[0]) : node;
}

const Router::Distances& Router::distances_to(NodeId target) {
  Distances& distances = distances_[target];
  if (!distances.empty()) return distances;
  distances.assign(neighbours_.size(), kUnreachable);
  std::vector<uint32_t> queue;
  const auto reach = [&](uint32_t index, int distance) {
    if (distances[index] != kUnreachable) return;
    distances[index] = static_cast<uint8_t>(distance);
    queue.push_back(index);
  };
  if (!is_nic(target)) reach(switch_index_[target], 0);
  for (const LinkId link : fabric_.links_from(target)) {
    if (!is_nic(head(link))) reach(switch_index_[head(link)], 1);
  }
  for (size_t next = 0; next < queue.size() && queue.size() < distances.size(); ++next) {
    const int distance = distances[queue[next]] + 1;
    if (distance + 2 >= kUnreachable) break;
    for (const uint32_t neighbour : neighbours_[queue[next]]) reach(neighbour, distance);
  }
  return distances;
}

uint8_t Router::distance(NodeId from, NodeId to) {
  if (from == to) return 0;
  const NodeId target = stand_in_for(to);
  const Distances& distances = distances_to(target);
  const auto from_switch = [&](NodeId node) {
    return distances[switch_index_[node]] + (target == to ? 0 : 1);
  };
  int least = is_nic(from) ? kUnreachable : from_switch(from);
  if (is_nic(from)) {
    for (const LinkId link : fabric_.links_from(from)) {
      if (head(link) == to) return 1;
      if (!is_nic(head(link))) least = std::min(least, 1 + from_switch(head(link)));
    }
  }
  return static_cast<uint8_t>(std::min<int>(least, kUnreachable));
}

// All the cables that join two nodes.
std::optional<GroupId> Router::cables(NodeId from, NodeId to) {
  if (const auto own = fabric_.links_from(from); own.size() == 1) {
    return head(own[0]) == to ? std::optional(own[0]) : std::nullopt;
  }
  if (const auto own = fabric_.links_from(to); own.size() == 1) {
    return head(own[0]) == from ? std::optional(reverse(own[0])) : std::nullopt;
  }
  if (const auto known = cables_.find({from, to}); known != cables_.end()) return known->second;
  std::vector<LinkId> links;
  for (const LinkId link : fabric_.links_from(from)) {
    if (head(link) == to) links.push_back(link);
  }
  if (links.empty()) return std::nullopt;
  return cables_[{from, to}] = groups_.intern(std::move(links));
}

Router::FrontierId Router::frontier_of(std::vector<NodeId> nodes) {
  sort_unique(nodes);
  if (nodes.size() >= kWideFrontier && tier(nodes[0]) < by_tier_.size()) {
    const std::vector<NodeId>& all = by_tier_[tier(nodes[0])];
    if (2 * nodes.size() > all.size() && std::ranges::includes(all, nodes)) nodes = all;
  }
  const auto [entry, is_new] = frontier_ids_.try_emplace(nodes, frontiers_.size());
  if (is_new) frontiers_.push_back(std::move(nodes));
  return entry->second;
}

// The links from a frontier to the switches that are `left` links from the target.
Router::Step Router::step_towards(NodeId target, FrontierId from, uint8_t left) {
  const auto [entry, is_new] = steps_.try_emplace({target, from, left});
  if (!is_new) return entry->second;
  const Distances& distances = distances_to(target);
  std::vector<LinkId> links;
  std::vector<NodeId> reached;
  for (const NodeId node : frontiers_[from]) {
    for (const LinkId link : fabric_.links_from(node)) {
      if (is_nic(head(link)) || distances[switch_index_[head(link)]] != left) continue;
      links.push_back(link);
      reached.push_back(head(link));
    }
  }
  return entry->second = {groups_.intern(std::move(links)), frontier_of(std::move(reached))};
}

std::optional<Route> Router::route(NodeId src, NodeId dst) {
  const size_t length = distance(src, dst);
  if (length == kUnreachable) return std::nullopt;
  Route route;
  if (length == 1) route.push_back(cables(src, dst).value_or(0));
  if (length < 2) return route;
  const NodeId source = stand_in_for(src);
  const NodeId target = stand_in_for(dst);
  if (source != src) route.push_back(fabric_.links_from(src)[0]);
  FrontierId frontier = frontier_of({source});
  while (route.size() + 1 < length) {
    const size_t left = length - route.size() - (target == dst ? 1 : 2);
    const Step step = step_towards(target, frontier, static_cast<uint8_t>(left));
    route.push_back(step.group);
    frontier = step.next;
  }
  std::vector<LinkId> last;
  for (const LinkId link : fabric_.links_from(dst)) {
    if (std::ranges::binary_search(frontiers_[frontier], head(link))) last.push_back(reverse(link));
  }
  route.push_back(groups_.intern(std::move(last)));
  return route;
}

std::optional<Route> Router::route(NodeId src, std::span<const Waypoint> switches, NodeId dst) {
  if (src == dst && switches.empty()) return std::make_optional<Route>();
  if (!std::ranges::all_of(switches, [](const Waypoint& hop) { return hop.node.has_value(); })) {
    return route_with_gaps(src, switches, dst);
  }
  Route route;
  NodeId here = src;
  for (size_t stage = 0; stage <= switches.size(); ++stage) {
    const Waypoint hop = stage < switches.size() ? switches[stage] : Waypoint{dst};
    const NodeId next = hop.node.value_or(dst);
    const std::optional<GroupId> group = hop.entered_by ? hop.entered_by : cables(here, next);
    if (!group || tail(groups_.links(*group)[0]) != here) return std::nullopt;
    route.push_back(*group);
    here = next;
  }
  return route;
}

std::optional<Route> Router::route_with_gaps(NodeId src, std::span<const Waypoint> switches,
                                             NodeId dst) {
  const auto names_a_switch = [](const Waypoint& hop) { return hop.node.has_value(); };
  if (std::ranges::none_of(switches, names_a_switch) && distance(src, dst) == switches.size() + 1) {
    return route(src, dst);
  }
  const auto fits = [&](size_t stage, LinkId link) {
    if (stage == switches.size()) return head(link) == dst;
    const Waypoint& hop = switches[stage];
    if (hop.node) return head(link) == *hop.node && hop.entered_by.value_or(link) == link;
    // A silent hop is not one of the switches that answered: routes do not loop.
    return !is_nic(head(link)) && std::ranges::none_of(switches, [&](const Waypoint& other) {
      return other.node == head(link);
    });
  };

  std::vector<std::vector<LinkId>> stages(switches.size() + 1);
  std::vector<NodeId> nodes{src};
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const NodeId node : std::exchange(nodes, {})) {
      for (const LinkId link : fabric_.links_from(node)) {
        if (!fits(stage, link)) continue;
        stages[stage].push_back(link);
        nodes.push_back(head(link));
      }
    }
    if (nodes.empty()) return std::nullopt;
    sort_unique(nodes);
  }

  Route route(stages.size());
  for (size_t stage = stages.size(); stage-- > 0;) {  // backwards, to drop the dead ends
    std::erase_if(stages[stage],
                  [&](LinkId link) { return !std::ranges::binary_search(nodes, head(link)); });
    nodes.clear();
    for (const LinkId link : stages[stage]) nodes.push_back(tail(link));
    sort_unique(nodes);
    route[stage] = groups_.intern(std::move(stages[stage]));
  }
  return route;
}

}  // namespace graylink
