#include "service/plan_draft.hpp"

#include <map>

#include "core/discovery.hpp"
#include "core/topology/fabric.hpp"

namespace graylink::service {
namespace {

using Nodes = std::vector<std::optional<NodeId>>;  // by NicId; none for a NIC to leave out

// NICs that can address each other, numbered as the planner wants them.
struct Group {
  std::vector<NicId> members;
  std::vector<ProbeEndpoint> endpoints;
  std::vector<PlannedFlow> flows;

  PlannedFlow by_nic(const PlannedFlow& flow) const {
    return {members[flow.src], members[flow.dst], flow.lane, flow.return_lane};
  }

  PathLookup lookup(const PlanDraft& draft) const {
    return [this, &draft](uint32_t src, uint32_t dst, uint16_t lane) -> const Path* {
      const auto known =
          draft.paths.find({members[src], members[dst], draft.nics[members[src]].sport(lane)});
      return known == draft.paths.end() ? nullptr : known->second.hops.get();
    };
  }
};

std::map<verbs::Network, Group> groups_of(const PlanDraft& draft, const Nodes& nodes) {
  std::map<verbs::Network, Group> groups;
  std::vector<uint32_t> index(nodes.size());
  for (NicId id = 0; id < nodes.size(); ++id) {
    const std::optional<NodeId>& node = nodes[id];
    if (!node) continue;
    const verbs::Endpoint& endpoint = draft.nics[id].endpoint;
    Group& group = groups[endpoint.network];
    index[id] = static_cast<uint32_t>(group.members.size());
    group.members.push_back(id);
    group.endpoints.push_back({*node, static_cast<uint16_t>(endpoint.lanes.size())});
  }
  for (const PlannedFlow& flow : draft.flows) {
    if (!nodes[flow.src] || !nodes[flow.dst]) continue;
    groups[draft.nics[flow.src].endpoint.network].flows.push_back(
        {index[flow.src], index[flow.dst], flow.lane, flow.return_lane});
  }
  return groups;
}

}  // namespace

std::vector<PlannedFlow> PlanDraft::missing_flows() const {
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
  for (const auto& [network, group] : groups_of(*this, nodes)) {
    for (const auto& flow :
         plan_probes(fabric, group.endpoints, group.flows, group.lookup(*this))) {
      missing.push_back(group.by_nic(flow));
    }
  }
  return missing;
}

std::vector<FollowUp> PlanDraft::follow_ups(const Verdict& verdict,
                                            double packets_per_second) const {
  Nodes nodes(nics.size());
  for (NicId id = 0; id < nics.size(); ++id) {
    if (nics[id].active) nodes[id] = verdict.fabric->find(nics[id].record.name);
  }
  std::vector<FollowUp> all;
  for (const auto& [network, group] : groups_of(*this, nodes)) {
    for (const FollowUp& it : plan_follow_ups(verdict, group.endpoints, group.flows,
                                              group.lookup(*this), packets_per_second)) {
      all.push_back({group.by_nic(it.flow), it.probes_per_second});
    }
  }
  return all;
}

}  // namespace graylink::service
