#include "core/planning/probe_map.hpp"

#include <algorithm>
#include <map>

namespace graylink {
namespace {

// A pair may have this many legs however few port slots it has, so that a small fabric gets its
// flows.
constexpr size_t kMinLegsOfPair = 20;
constexpr int kRandomTries = 4;

}  // namespace

ProbeMap::ProbeMap(const Topology& fabric, std::span<const ProbeEndpoint> endpoints,
                   std::span<const PlannedFlow> plan, const PathLookup& traced)
    : fabric_(fabric),
      endpoints_(endpoints),
      traced_(traced),
      router_(fabric),
      random_(plan.size()),
      edge_of_(endpoints.size()),
      endpoint_at_(fabric.nodes().size()),
      started_(endpoints.size()),
      load_(endpoints.size()),
      rings_(fabric.nodes().size()) {
  std::map<NodeId, std::vector<uint32_t>> by_switch;
  for (uint32_t id = 0; id < endpoints.size(); ++id) {
    const NodeId node = endpoints[id].node;
    endpoint_at_[node] = id;
    const std::span<const LinkId> links = fabric.links_from(node);
    if (links.empty()) continue;
    const NodeId neighbour = router_.head(links.front());
    by_switch[router_.is_nic(neighbour) ? node : neighbour].push_back(id);
  }
  for (auto& [node, members] : by_switch) {
    for (const uint32_t id : members) edge_of_[id] = edges_.size();
    edges_.push_back({node, std::move(members)});
  }
  legs_.reserve(2 * plan.size());
  for (const PlannedFlow& flow : plan) count(flow);
}

void ProbeMap::count(const PlannedFlow& flow) {
  ++started_[flow.src];
  for (const Leg& leg : legs_of(flow)) {
    ++legs_[{leg.src, leg.dst}];
    ++load_[leg.src];
    if (const auto edge = edge_of_[leg.src]) ++edges_[*edge].load;
  }
}

Route ProbeMap::route(const Leg& leg) {
  const NodeId from = endpoints_[leg.src].node;
  const NodeId to = endpoints_[leg.dst].node;
  std::optional<Route> found;
  if (const Path* path =
          leg.port_slot == kUntraced ? nullptr : traced_(leg.src, leg.dst, leg.port_slot)) {
    absl::InlinedVector<Waypoint, 8> hops;
    for (const Hop& hop : *path) {
      if (!hop.port.empty()) {
        hops.push_back(waypoint(fabric_, hop));
        continue;
      }
      const auto [known, is_new] = hops_.try_emplace(hop.name);
      if (is_new) known->second = waypoint(fabric_, hop);
      hops.push_back(known->second);
    }
    found = router_.route(from, hops, to);
    has_seen_a_trace_ = has_seen_a_trace_ || (found && !found->empty());
  }
  if (!found) found = router_.route(from, to);
  Route route;
  if (found) route.assign(found->begin(), found->end());
  return route;
}

// Port slots are taken in turn from a start that differs by pair, so that no 5-tuple is used twice
// while there are others, and a request and its reply rarely hash alike.
uint16_t ProbeMap::next_slot(uint32_t from, uint32_t to) {
  const uint64_t start = mix(uint64_t{from} << 32 | to) >> 32;
  return static_cast<uint16_t>((start + legs_[{from, to}]) %
                               std::max<uint16_t>(endpoints_[from].port_slots, 1));
}

std::optional<PlannedFlow> ProbeMap::add(uint32_t src, uint32_t dst,
                                         std::optional<uint16_t> port_slot) {
  const size_t most_legs = std::max(size_t{2} * endpoints_[src].port_slots, kMinLegsOfPair);
  if (started_[src] >= kMaxFlowsPerNic || legs_[{src, dst}] >= most_legs) return std::nullopt;
  const PlannedFlow flow{src, dst, port_slot.value_or(next_slot(src, dst)), next_slot(dst, src)};
  count(flow);
  return flow;
}

std::optional<PlannedFlow> ProbeMap::add_between(uint32_t a, uint32_t b) {
  return started_[b] < started_[a] ? add(b, a) : add(a, b);
}

const ProbeMap::Rings& ProbeMap::rings_around(NodeId node) {
  Rings& rings = rings_[node];
  if (!rings.empty()) return rings;
  for (uint32_t edge = 0; edge < edges_.size(); ++edge) {
    const size_t distance = router_.distance(node, edges_[edge].node);
    if (distance == Router::kUnreachable) continue;
    rings.resize(std::max(rings.size(), distance + 1));
    rings[distance].push_back(edge);
  }
  std::erase_if(rings, [](const auto& ring) { return ring.empty(); });
  if (rings.empty()) rings.emplace_back();
  return rings;
}

std::span<const uint32_t> ProbeMap::nearest_edges(NodeId node) {
  return rings_around(node).front();
}

// The NIC at `end`, or one beyond it under an edge that `fits`.
template <class Fits>
std::optional<uint32_t> ProbeMap::pick(NodeId end, Fits fits) {
  if (router_.is_nic(end)) return endpoint_at_[end];
  for (const std::vector<uint32_t>& ring : rings_around(end)) {
    if (ring.empty()) break;
    const Edge* best = nullptr;
    const auto consider = [&](size_t index) {
      const Edge& edge = edges_[ring[index % ring.size()]];
      const bool lighter =
          best == nullptr || edge.load * best->members.size() < best->load * edge.members.size();
      if (lighter && fits(edge.node)) best = &edge;
    };
    for (int i = 0; i < kRandomTries; ++i) consider(random_.next());
    const size_t first = random_.below(ring.size());
    for (size_t i = 0; best == nullptr && i < ring.size(); ++i) consider(first + i);
    if (best == nullptr) continue;
    // Ties are broken at random, or the same two NICs would meet again and again.
    const size_t size = best->members.size();
    const size_t offset = random_.below(size);
    uint32_t lightest = best->members[offset];
    for (size_t i = 1; i < size; ++i) {
      const uint32_t id = best->members[(offset + i) % size];
      if (load_[id] < load_[lightest]) lightest = id;
    }
    return lightest;
  }
  return std::nullopt;
}

std::optional<std::pair<uint32_t, uint32_t>> ProbeMap::ends_over(LinkId link) {
  // The search starts from the end nearer the NICs, which has the fewer choices.
  const bool turned = router_.tier(router_.head(link)) < router_.tier(router_.tail(link));
  const NodeId low = turned ? router_.head(link) : router_.tail(link);
  const NodeId high = turned ? router_.tail(link) : router_.head(link);
  const std::optional<uint32_t> near = pick(low, [&](NodeId edge) {
    return router_.distance(high, edge) == router_.distance(low, edge) + 1;
  });
  if (!near) return std::nullopt;
  const NodeId start = endpoints_[*near].node;
  const int to_high = router_.distance(high, start);
  const std::optional<uint32_t> far = pick(high, [&](NodeId edge) {
    // From a NIC to its own leaf, a flow that goes further tells more than one that turns there.
    const bool turns = router_.is_nic(low) && edge == high && rings_around(high).size() > 1;
    return !turns && router_.distance(start, edge) == to_high + router_.distance(high, edge);
  });
  if (!far || far == near) return std::nullopt;
  return turned ? std::pair{*far, *near} : std::pair{*near, *far};
}

}  // namespace graylink
