#include "service/hub/probe_plan.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/topology/fabric.hpp"
#include "core/topology/routing.hpp"
#include "core/util/text.hpp"
#include "verbs/probe_message.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxFollowUpFlowsPerNic = 16;
constexpr uint8_t kMaxIdleRounds = 3;

std::array<std::string, 4> key_of(const NicIdentity& nic) {
  return {nic.host, nic.device, nic.ip, nic.guid};
}

std::optional<uint16_t> if_known(uint16_t sport) {
  return sport != 0 ? std::optional(sport) : std::nullopt;
}

// A trace that lost an answer says nothing against the path that is known.
bool adds_nothing(const Path& traced, const Path& known) {
  return std::ranges::equal(traced, known,
                            [](const Hop& a, const Hop& b) { return a.name.empty() || a == b; });
}

}  // namespace

ProbePlan::ProbePlan(Topology declared, verbs::ServiceClass service, uint32_t first_task)
    : service_(service), next_task_(first_task) {
  declare(std::move(declared));
}

void ProbePlan::declare(Topology topology) {
  declared_ = std::make_shared<const Topology>(std::move(topology));
}

std::optional<std::string> ProbePlan::declared_name(const NicIdentity& identity) const {
  const auto match = declared_->match(identity);
  if (!match || stands_for_host(*declared_, *match)) return std::nullopt;
  return declared_->node(*match).name;
}

// A NIC keeps its id, and so its flows, for as long as it keeps its name.
std::optional<NicId> ProbePlan::place(AgentId agent, const NicIdentity& identity) {
  if (const auto twin = by_identity_.find(key_of(identity)); twin != by_identity_.end()) {
    return std::nullopt;
  }
  const auto is_taken = [&](const std::string& name) {
    const auto holder = by_name_.find(name);
    return holder != by_name_.end() && nics_[holder->second].active;
  };
  std::string name = declared_name(identity).value_or("");
  // A NIC whose address has changed is still plugged in where it was.
  const std::map<std::string, std::string>& had = agents_[agent].port_names;
  if (const auto old = had.find(identity.default_name()); name.empty() && old != had.end()) {
    name = old->second;
  }
  if (name.empty() || is_taken(name)) {
    name = identity.default_name().substr(0, kMaxNameBytes - 16);
    if (is_taken(name) || declared_->find(name)) name += fmt::format("#{}", agent);
    if (is_taken(name)) return std::nullopt;
  }

  const auto [entry, is_new] = by_name_.try_emplace(name, nics_.size());
  const NicId id = entry->second;
  if (is_new) {
    nics_.push_back({.agent = agent});
    epochs_.push_back(0);
  } else if (nics_[id].agent != agent) {
    std::erase_if(agents_[nics_[id].agent].flows, [&](const Flow& f) { return f.ends.src == id; });
  }
  if (!is_new && nics_[id].record.identity.ip != identity.ip) readdressed_.insert(id);
  nics_[id] = {.agent = agent, .record = {name, identity}};
  by_identity_[key_of(identity)] = id;
  if (!identity.ip.empty()) by_address_[identity.ip] = id;
  renewed_.insert(id);
  return id;
}

void ProbePlan::deactivate(NicId id) {
  PlanNic& nic = nics_[id];
  nic.active = false;
  by_identity_.erase(key_of(nic.record.identity));
  renewed_.insert(id);
}

std::vector<NicRecord> ProbePlan::introduce(AgentId agent, const std::string& host,
                                            const Introduction& introduction) {
  if (agent >= agents_.size()) agents_.resize(agent + 1);
  AgentPlan& own = agents_[agent];
  std::erase_if(own.nics, [&](NicId id) {
    if (std::ranges::count(introduction.nics, nics_[id].endpoint) > 0) return false;
    deactivate(id);
    return true;
  });
  std::vector<NicRecord> records;
  for (const verbs::Endpoint& endpoint : introduction.nics) {
    const auto id = place(agent, {host, endpoint.device, endpoint.address.ip, endpoint.guid});
    if (!id) continue;
    nics_[*id].endpoint = endpoint;
    own.nics.push_back(*id);
    records.push_back(nics_[*id].record);
    // It keeps this name while it is down, which is when its counters matter most.
    own.port_names[records.back().identity.default_name()] = records.back().name;
  }
  for (const NicIdentity& port : introduction.counted) {
    if (own.port_names.size() >= 2 * kMaxNicsPerAgent) break;
    if (const auto name = declared_name(port); name && !by_name_.contains(*name)) {
      own.port_names.try_emplace(port.default_name(), *name);
    }
  }
  claim_ports(agent, !host.empty());
  return records;
}

// Agents that share a host read the same counters. Those of the agent that probes from a port are
// taken, or else those of the first to come.
void ProbePlan::claim_ports(AgentId agent, bool is_present) {
  for (const auto& [local_name, name] : agents_[agent].port_names) {
    const auto reporter = port_reporters_.try_emplace(name, agent).first;
    if (!is_present && reporter->second == agent) port_reporters_.erase(reporter);
  }
  for (const NicId id : agents_[agent].nics) port_reporters_[nics_[id].record.name] = agent;
}

void ProbePlan::set_service(verbs::ServiceClass service) {
  service_ = service;
  for (NicId id = 0; id < nics_.size(); ++id) renewed_.insert(id);
}

void ProbePlan::renew_tasks() {
  if (renewed_.empty()) return;
  std::vector<bool> renewed(nics_.size());
  for (const NicId id : std::exchange(renewed_, {})) renewed[id] = true;
  for (AgentId agent = 0; agent < agents_.size(); ++agent) {
    std::vector<Flow>& flows = agents_[agent].flows;
    const uint32_t first = next_task_;
    for (Flow& flow : flows) {
      if (!renewed[flow.ends.src] && !renewed[flow.ends.dst]) continue;
      flow = {.task = next_task_++, .ends = flow.ends, .is_follow_up = flow.is_follow_up};
    }
    if (next_task_ == first) continue;
    std::ranges::sort(flows, {}, &Flow::task);
    changed_.insert(agent);
  }
  if (readdressed_.empty()) return;
  absl::erase_if(paths_, [&](const auto& entry) {
    return readdressed_.contains(get<0>(entry.first)) || readdressed_.contains(get<1>(entry.first));
  });
  absl::erase_if(by_address_, [&](const auto& entry) {
    return nics_[entry.second].record.identity.ip != entry.first;
  });
  readdressed_.clear();
}

const PlanNic* ProbePlan::find(const std::string& name_or_address) const {
  for (const auto* index : {&by_name_, &by_address_}) {
    if (const auto it = index->find(name_or_address); it != index->end()) return &nics_[it->second];
  }
  return nullptr;
}

std::vector<std::string> ProbePlan::names_of_nics(AgentId agent) const {
  std::vector<std::string> names;
  if (agent >= agents_.size()) return names;
  for (const NicId id : agents_[agent].nics) names.push_back(nics_[id].record.name);
  return names;
}

size_t ProbePlan::flow_count() const {
  size_t count = 0;
  for (const AgentPlan& own : agents_) count += own.flows.size();
  return count;
}

std::vector<std::string> ProbePlan::hosts_not_seen() const {
  std::set<std::string> hosts;
  for (const Node& node : declared_->nodes()) {
    if (node.is_nic()) hosts.insert(node.host);
  }
  for (const PlanNic& nic : nics_) {
    const auto node = declared_->find(nic.record.name);
    const auto match = node ? node : declared_->match(nic.record.identity);
    if (match) hosts.erase(declared_->node(*match).host);
  }
  std::vector<std::string> sorted(hosts.begin(), hosts.end());
  std::ranges::sort(sorted, natural_less);
  return sorted;
}

bool ProbePlan::rename(AgentId agent, PortRecord& port) const {
  if (agent >= agents_.size()) return false;
  const auto name = agents_[agent].port_names.find(port.node);
  if (name == agents_[agent].port_names.end()) return false;
  const auto reporter = port_reporters_.find(name->second);
  if (reporter != port_reporters_.end() && reporter->second != agent) return false;
  port.node = name->second;
  return true;
}

bool ProbePlan::is_usable(const PlannedFlow& flow) const {
  const PlanNic& src = nics_[flow.src];
  const PlanNic& dst = nics_[flow.dst];
  return src.active && dst.active && src.endpoint.network == dst.endpoint.network;
}

PlanDraft ProbePlan::draft(Flows which) const {
  PlanDraft draft{.declared = declared_, .nics = nics_, .paths = paths_};
  for (const AgentPlan& own : agents_) {
    for (const Flow& flow : own.flows) {
      const bool wanted = which == Flows::all || (which == Flows::planned && !flow.is_follow_up);
      if (wanted && is_usable(flow.ends)) draft.flows.push_back(flow.ends);
    }
  }
  return draft;
}

ProbePlan::Flow& ProbePlan::add_flow(const PlannedFlow& ends) {
  const AgentId agent = nics_[ends.src].agent;
  changed_.insert(agent);
  return agents_[agent].flows.emplace_back(Flow{.task = next_task_++, .ends = ends});
}

void ProbePlan::drop_flows(const std::function<bool(const Flow&)>& unwanted) {
  for (AgentId agent = 0; agent < agents_.size(); ++agent) {
    if (std::erase_if(agents_[agent].flows, unwanted) > 0) changed_.insert(agent);
  }
}

void ProbePlan::adopt(std::span<const PlannedFlow> flows, bool instead) {
  std::multiset<PlannedFlow> missing(flows.begin(), flows.end());
  drop_flows([&](const Flow& flow) {
    if (!is_usable(flow.ends)) return true;
    return instead && (flow.is_follow_up || missing.extract(flow.ends).empty());
  });
  for (const PlannedFlow& flow : missing) {
    if (is_usable(flow)) add_flow(flow);
  }
}

// A sixth of the budget is for the traces of jobs. A change goes to every agent that probes, so it
// is made with room to spare.
void ProbePlan::pace_traces(double most_traces, double budget) {
  const auto needed = static_cast<float>(std::min(1.2 * most_traces / budget, 1e5));
  if (needed <= trace_gap_s_ && needed >= trace_gap_s_ / 2) return;
  trace_gap_s_ = 1.2F * needed;
  for (AgentId agent = 0; agent < agents_.size(); ++agent) {
    if (!agents_[agent].flows.empty()) changed_.insert(agent);
  }
}

void ProbePlan::set_follow_ups(std::span<const FollowUp> follow_ups) {
  if (follow_ups.empty()) drop_flows([](const Flow& flow) { return flow.is_follow_up; });
  for (AgentId agent = 0; agent < agents_.size(); ++agent) {
    for (Flow& flow : agents_[agent].flows) {
      if (std::exchange(flow.extra_rate, 0.0F) > 0) changed_.insert(agent);
    }
  }
  for (const auto& [ends, rate, wants_trains] : follow_ups) {
    if (!is_usable(ends)) continue;
    AgentPlan& own = agents_[nics_[ends.src].agent];
    const auto known = std::ranges::find(own.flows, ends, &Flow::ends);
    Flow* flow = known == own.flows.end() ? nullptr : &*known;
    if (flow == nullptr) {
      const size_t added = std::ranges::count(own.flows, true, &Flow::is_follow_up);
      if (added >= kMaxFollowUpFlowsPerNic * own.nics.size()) continue;
      flow = &add_flow(ends);
      flow->is_follow_up = true;
    }
    flow->extra_trains = wants_trains;
    flow->extra_rate = static_cast<float>(std::clamp(flow->extra_rate + rate, 0.1, 1e4));
    changed_.insert(nics_[ends.src].agent);
  }
}

std::vector<Assignment> ProbePlan::assignments(AgentId agent) const {
  std::vector<Assignment> assignments;
  if (agent >= agents_.size()) return assignments;
  for (const Flow& flow : agents_[agent].flows) {
    if (!is_usable(flow.ends)) continue;
    const PlanNic& src = nics_[flow.ends.src];
    const PlanNic& dst = nics_[flow.ends.dst];
    assignments.push_back({.prober = src.endpoint.address.key,
                           .task = {.id = flow.task,
                                    .src = src.record.name,
                                    .dst = dst.record.name,
                                    .peer = dst.endpoint.address,
                                    .service = service_,
                                    .port_slot = flow.ends.port_slot,
                                    .return_slot = flow.ends.return_slot,
                                    .return_sport = if_known(dst.sport(flow.ends.return_slot)),
                                    .large_size = std::min(src.endpoint.mtu, dst.endpoint.mtu),
                                    .extra_rate = flow.extra_rate,
                                    .extra_trains = flow.extra_trains,
                                    .trace_gap_s = trace_gap_s_}});
  }
  return assignments;
}

const Path* ProbePlan::path(NicId src, NicId dst, std::optional<uint16_t> sport) const {
  const auto known = paths_.find({src, dst, sport.value_or(0)});
  return known == paths_.end() ? nullptr : known->second.hops.get();
}

Hop ProbePlan::named(const Hop& hop) const {
  const Topology& fabric = *declared_;
  const auto node = fabric.find(hop.name);
  if (!node || fabric.node(*node).is_nic()) return hop;
  const auto link = waypoint(fabric, hop).entered_by;
  const auto leads_here = [&](LinkId other) { return fabric.to(other).node == *node; };
  // The port says something new only of parallel cables.
  if (!link || std::ranges::count_if(fabric.links_from(fabric.from(*link).node), leads_here) == 1) {
    return {fabric.node(*node).name};
  }
  const Port& port = fabric.to(*link);
  return {fabric.node(*node).name, port.name.empty() ? port.address : port.name};
}

bool ProbePlan::learn(AgentId agent, Observation& traced) {
  const PlanNic* src = find(traced.src);
  const PlanNic* dst = find(traced.dst);
  if (src == nullptr || src->agent != agent || dst == nullptr || !traced.path || !traced.sport) {
    return false;
  }
  traced.src = src->record.name;
  traced.dst = dst->record.name;
  for (Hop& hop : *traced.path) hop = named(hop);
  const auto src_id = static_cast<NicId>(src - nics_.data());
  TracedPath& known = paths_[{src_id, static_cast<NicId>(dst - nics_.data()), *traced.sport}];
  if (known.hops && adds_nothing(*traced.path, *known.hops)) return false;
  known = {std::make_shared<const Path>(*traced.path)};
  ++epochs_[src_id];
  return true;
}

void ProbePlan::forget_idle_paths() {
  const auto keep = [&](NicId src, NicId dst, uint16_t port_slot) {
    const auto known = paths_.find({src, dst, nics_[src].sport(port_slot)});
    if (known != paths_.end()) known->second.idle_rounds = 0;
  };
  for (auto& [key, traced] : paths_) ++traced.idle_rounds;
  for (const AgentPlan& own : agents_) {
    for (const Flow& flow : own.flows) {
      keep(flow.ends.src, flow.ends.dst, flow.ends.port_slot);
      keep(flow.ends.dst, flow.ends.src, flow.ends.return_slot);
    }
  }
  absl::erase_if(paths_, [](const auto& it) { return it.second.idle_rounds >= kMaxIdleRounds; });
}

void ProbePlan::add_paths(Observation& probes) const {
  const auto src = by_name_.find(probes.src);
  const auto dst = by_name_.find(probes.dst);
  if (src == by_name_.end() || dst == by_name_.end()) return;
  if (const Path* out = path(src->second, dst->second, probes.sport)) probes.path = *out;
  if (const Path* back = path(dst->second, src->second, probes.return_sport)) {
    probes.return_path = *back;
  }
}

ProbePlan::Flow* ProbePlan::flow(AgentId agent, uint32_t task) {
  if (agent >= agents_.size()) return nullptr;
  std::vector<Flow>& flows = agents_[agent].flows;
  const auto flow = std::ranges::lower_bound(flows, task, {}, &Flow::task);
  return flow != flows.end() && flow->task == task ? &*flow : nullptr;
}

Observation ProbePlan::describe(const Flow& flow, bool large) const {
  const PlanNic& src = nics_[flow.ends.src];
  const PlanNic& dst = nics_[flow.ends.dst];
  Observation like{
      .kind = Observation::Kind::probe,
      .src = src.record.name,
      .dst = dst.record.name,
      .sport = if_known(src.sport(flow.ends.port_slot)),
      .return_sport = if_known(dst.sport(flow.ends.return_slot)),
      .size = large ? std::min(src.endpoint.mtu, dst.endpoint.mtu) : verbs::kMessageBytes};
  // Where the source port is unknown, any number that is the flow's own tells it from the others.
  if (!like.sport) like.flow_label = uint32_t{flow.ends.port_slot} << 10 | flow.ends.return_slot;
  if (src.endpoint.network != verbs::Network::infiniband) like.tclass = service_.tclass;
  add_paths(like);
  return like;
}

}  // namespace graylink::service
