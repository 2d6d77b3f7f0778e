#include "service/probe_plan.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/discovery.hpp"
#include "core/text.hpp"

namespace graylink::service {

ProbePlan::ProbePlan(Topology declared, verbs::ServiceClass service)
    : fabric_(std::move(declared)), service_(service) {}

std::optional<NicRecord> ProbePlan::add_nic(const std::string& host, Nic nic) {
  const NicIdentity identity{host, nic.endpoint.device, nic.endpoint.address.ip, nic.endpoint.guid};
  if (!identities_.insert({host, identity.device, identity.ip, identity.guid}).second) {
    return std::nullopt;
  }
  if (const auto match = fabric_.match(identity);
      match && !by_name_.contains(fabric_.node(*match).name)) {
    nic.node = *match;
  } else {
    std::string name = identity.default_name().substr(0, kMaxNameBytes - 16);
    if (fabric_.find(name)) name += fmt::format("#{}", nics_.size());  // hosts that share a name
    nic.node = fabric_.add_node({.name = name, .host = host, .addresses = {identity.ip}});
  }

  const auto id = static_cast<uint32_t>(nics_.size());
  const std::string& name = fabric_.node(nic.node).name;
  by_name_.try_emplace(name, id);
  if (!identity.ip.empty()) by_name_.try_emplace(identity.ip, id);
  groups_[nic.endpoint.network].members.push_back(id);
  nics_.push_back(std::move(nic));
  return NicRecord{name, identity};
}

const ProbePlan::Nic* ProbePlan::find(const std::string& name_or_address) const {
  const auto known = by_name_.find(name_or_address);
  return known == by_name_.end() ? nullptr : &nics_[known->second];
}

std::vector<std::string> ProbePlan::hosts_not_seen() const {
  std::set<std::string> hosts;
  for (const Node& node : fabric_.nodes()) {
    if (node.is_nic()) hosts.insert(node.host);
  }
  for (const Nic& nic : nics_) hosts.erase(fabric_.node(nic.node).host);
  std::vector<std::string> sorted(hosts.begin(), hosts.end());
  std::ranges::sort(sorted, natural_less);
  return sorted;
}

std::vector<std::pair<uint32_t, Assignment>> ProbePlan::extend() {
  std::optional<Topology> discovered;
  if (fabric_.link_count() == 0) {
    std::vector<Trace> traces;
    traces.reserve(paths_.size());
    for (const auto& [key, hops] : paths_) traces.push_back({get<0>(key), &hops, get<1>(key)});
    discover(traces, discovered.emplace(fabric_));
  }

  std::vector<std::pair<uint32_t, Assignment>> assignments;
  for (auto& [network, group] : groups_) {
    const auto member = [this, &members = group.members](uint32_t index) -> const Nic& {
      return nics_[members[index]];
    };
    std::vector<ProbeEndpoint> endpoints;
    endpoints.reserve(group.members.size());
    for (const uint32_t id : group.members) {
      endpoints.push_back({nics_[id].node, static_cast<uint16_t>(nics_[id].endpoint.lanes.size())});
    }
    const auto traced = [&](uint32_t src, uint32_t dst, uint16_t lane) {
      return path(member(src), member(dst), member(src).endpoint.lanes[lane]);
    };
    for (const PlannedFlow& flow :
         plan_probes(discovered ? *discovered : fabric_, endpoints, group.flows, traced)) {
      group.flows.push_back(flow);
      assignments.emplace_back(member(flow.src).rank,
                               assignment(member(flow.src), member(flow.dst), flow));
    }
  }
  return assignments;
}

Assignment ProbePlan::assignment(const Nic& src, const Nic& dst, const PlannedFlow& flow) const {
  const uint16_t return_sport = dst.endpoint.lanes[flow.return_lane];
  return {.nic = src.index,
          .task = {.src = fabric_.node(src.node).name,
                   .dst = fabric_.node(dst.node).name,
                   .peer = dst.endpoint.address,
                   .service = service_,
                   .lane = flow.lane,
                   .return_lane = flow.return_lane,
                   .return_sport = return_sport != 0 ? std::optional(return_sport) : std::nullopt,
                   .large_size = std::min(src.endpoint.mtu, dst.endpoint.mtu)}};
}

const Path* ProbePlan::path(const Nic& src, const Nic& dst, std::optional<uint16_t> sport) const {
  const auto known = paths_.find({src.node, dst.node, sport.value_or(0)});
  return known == paths_.end() ? nullptr : &known->second;
}

Hop ProbePlan::named(const Hop& hop) const {
  const auto node = fabric_.find(hop.name);
  if (!node || fabric_.node(*node).is_nic()) return hop;
  const auto link = fabric_.link_into(*node, hop.name);
  const auto leads_here = [&](LinkId other) { return fabric_.to(other).node == *node; };
  // The port says something new only of parallel cables.
  if (!link ||
      std::ranges::count_if(fabric_.links_from(fabric_.from(*link).node), leads_here) == 1) {
    return {fabric_.node(*node).name};
  }
  const Port& port = fabric_.to(*link);
  return {fabric_.node(*node).name, port.name.empty() ? port.address : port.name};
}

void ProbePlan::learn(Observation& traced) {
  const Nic* src = find(traced.src);
  const Nic* dst = find(traced.dst);
  if (src == nullptr || dst == nullptr || !traced.path || !traced.sport) return;
  traced.src = fabric_.node(src->node).name;
  traced.dst = fabric_.node(dst->node).name;
  for (Hop& hop : *traced.path) hop = named(hop);
  paths_[{src->node, dst->node, *traced.sport}] = *traced.path;
}

void ProbePlan::add_paths(Observation& probes) const {
  const Nic* src = find(probes.src);
  const Nic* dst = find(probes.dst);
  if (src == nullptr || dst == nullptr) return;
  if (const Path* known = path(*src, *dst, probes.sport)) probes.path = *known;
  if (const Path* known = path(*dst, *src, probes.return_sport)) probes.return_path = *known;
}

}  // namespace graylink::service
