#include "service/hub/plan_draft.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/topology/discovery.hpp"
#include "core/topology/fabric.hpp"
#include "core/topology/rails.hpp"
#include "core/topology/routing.hpp"

namespace graylink::service {
namespace {

using Nodes = std::vector<std::optional<NodeId>>;  // by NicId; none for a NIC to leave out

// NICs that can address each other, numbered as the planner wants them.
struct Group {
  std::vector<NicId> members;
  std::vector<ProbeEndpoint> endpoints;
  std::vector<PlannedFlow> flows;

  PlannedFlow by_nic(const PlannedFlow& flow) const {
    return {members[flow.src], members[flow.dst], flow.port_slot, flow.return_slot};
  }

  PathLookup lookup(const PlanDraft& draft) const {
    return [this, &draft](uint32_t src, uint32_t dst, uint16_t port_slot) -> const Path* {
      const auto known =
          draft.paths.find({members[src], members[dst], draft.nics[members[src]].sport(port_slot)});
      return known == draft.paths.end() ? nullptr : known->second.hops.get();
    };
  }
};

// A path is traced only once its probes have been answered, so the paths show the rails.
auto groups_of(const PlanDraft& draft, const Topology& fabric, const Nodes& nodes) {
  std::vector<NicPair> reached;
  for (const auto& [src, dst, sport] : draft.paths | std::views::keys) {
    const std::optional<NodeId>& from = nodes[src];
    const std::optional<NodeId>& to = nodes[dst];
    if (from && to) reached.emplace_back(*from, *to);
  }
  const Rails rails(fabric, reached);
  // A NIC that has reached no one may belong to any rail, and must be tried on all.
  const bool all_are_placed = std::ranges::all_of(
      nodes, [&](const std::optional<NodeId>& node) { return !node || rails.rail_of(*node) != 0; });
  const auto key_of = [&](NicId id) {
    return std::pair(draft.nics[id].endpoint.network,
                     all_are_placed ? rails.rail_of(nodes[id].value_or(0)) : 0);
  };

  std::map<std::pair<verbs::Network, uint32_t>, Group> groups;
  std::vector<uint32_t> index(nodes.size());
  for (NicId id = 0; id < nodes.size(); ++id) {
    const std::optional<NodeId>& node = nodes[id];
    if (!node) continue;
    const verbs::Endpoint& endpoint = draft.nics[id].endpoint;
    Group& group = groups[key_of(id)];
    index[id] = static_cast<uint32_t>(group.members.size());
    group.members.push_back(id);
    group.endpoints.push_back({*node, static_cast<uint16_t>(endpoint.port_slots.size())});
  }
  for (const PlannedFlow& flow : draft.flows) {
    if (!nodes[flow.src] || !nodes[flow.dst] || key_of(flow.src) != key_of(flow.dst)) continue;
    groups[key_of(flow.src)].flows.push_back(
        {index[flow.src], index[flow.dst], flow.port_slot, flow.return_slot});
  }
  return groups;
}

// How many of the flows' paths cross each switch: as traced, or else by their chances.
class TraceLoad {
 public:
  TraceLoad(const PlanDraft& draft, const Topology& fabric, const Nodes& nodes)
      : draft_(draft),
        fabric_(fabric),
        nodes_(nodes),
        router_(fabric),
        paths_(fabric.nodes().size()) {}

  void add(std::span<const PlannedFlow> flows) {
    for (const PlannedFlow& flow : flows) {
      add(flow.src, flow.dst, flow.port_slot);
      add(flow.dst, flow.src, flow.return_slot);
    }
  }

  double most() && {
    for (const auto& [group, paths] : by_ecmp_group_) {
      for (const LinkId link : router_.groups().links(group))
        paths_[router_.head(link)] += paths * router_.groups().share(group);
    }
    double most = 0;
    for (NodeId node = 0; node < paths_.size(); ++node) {
      if (!router_.is_nic(node)) most = std::max(most, paths_[node]);
    }
    // Where the fabric is unknown, a leaf is taken to have this many NICs at most.
    constexpr double kMaxNicsOnALeaf = 64;
    const auto nics = static_cast<double>(std::max<size_t>(nodes_.size(), 1));
    return most + unplaced_ * std::min(1.0, 2 * kMaxNicsOnALeaf / nics);
  }

 private:
  void add(NicId src, NicId dst, uint16_t port_slot) {
    const std::optional<NodeId>& from = nodes_[src];
    const std::optional<NodeId>& to = nodes_[dst];
    const uint16_t sport = draft_.nics[src].sport(port_slot);
    if (!from || !to || sport == 0) return;
    std::optional<Route> route;
    if (const auto known = draft_.paths.find({src, dst, sport}); known != draft_.paths.end())
      route = router_.route(*from, waypoints(fabric_, *known->second.hops), *to);
    if (!route) route = router_.route(*from, *to);
    if (!route) {
      ++unplaced_;
      return;
    }
    for (const GroupId group : *route) ++by_ecmp_group_[group];
  }

  const PlanDraft& draft_;
  const Topology& fabric_;
  const Nodes& nodes_;
  Router router_;
  absl::flat_hash_map<GroupId, double> by_ecmp_group_;
  std::vector<double> paths_;  // by node
  double unplaced_ = 0;
};

}  // namespace

PlanDraft::Extension PlanDraft::extend() const {
  std::vector<NicRecord> records;
  for (const PlanNic& nic : nics) {
    if (nic.active) records.push_back(nic.record);
  }
  Topology fabric = with_nics(*declared, records);
  Nodes nodes(nics.size());
  for (NicId id = 0; id < nics.size(); ++id) {
    if (!nics[id].active) continue;
    const auto& [name, identity] = nics[id].record;
    nodes[id] = fabric.find(name);
    if (nodes[id]) continue;
    nodes[id] = fabric.add_node({.name = name, .host = identity.host, .addresses = {identity.ip}});
  }
  if (fabric.link_count() == 0) {
    // Sorted, so that the order of a hash table decides nothing.
    std::map<TracedPaths::key_type, const Path*> sorted;
    for (const auto& [key, path] : paths) sorted.emplace(key, path.hops.get());
    std::vector<Trace> traces;
    for (const auto& [key, hops] : sorted) {
      const std::optional<NodeId> src = nodes[get<0>(key)];
      const std::optional<NodeId> dst = nodes[get<1>(key)];
      if (src && dst) traces.push_back({*src, hops, *dst});
    }
    discover(traces, fabric);
  }

  std::vector<PlannedFlow> missing;
  for (const auto& [rail, group] : groups_of(*this, fabric, nodes)) {
    for (const auto& flow :
         plan_probes(fabric, group.endpoints, group.flows, group.lookup(*this))) {
      missing.push_back(group.by_nic(flow));
    }
  }
  TraceLoad load(*this, fabric, nodes);
  load.add(flows);
  load.add(missing);
  return {std::move(missing), std::move(load).most()};
}

std::vector<FollowUp> PlanDraft::follow_ups(const Verdict& verdict,
                                            double packets_per_second) const {
  Nodes nodes(nics.size());
  for (NicId id = 0; id < nics.size(); ++id) {
    if (nics[id].active) nodes[id] = verdict.fabric->find(nics[id].record.name);
  }
  std::vector<FollowUp> all;
  for (const auto& [rail, group] : groups_of(*this, *verdict.fabric, nodes)) {
    for (const FollowUp& it : plan_follow_ups(verdict, group.endpoints, group.flows,
                                              group.lookup(*this), packets_per_second)) {
      all.push_back({group.by_nic(it.flow), it.probes_per_second, it.wants_trains});
    }
  }
  return all;
}

}  // namespace graylink::service
