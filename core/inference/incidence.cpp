#include "core/inference/incidence.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/evidence/parameters.hpp"

namespace graylink::inference {
namespace {

constexpr uint16_t kReturnStage = 1024;  // above any stage of a forward route

}  // namespace

Incidence::Incidence(const FlowTable& table)
    : table_(table),
      groups_(table.router->groups()),
      first_entry_(static_cast<GateId>(groups_.size())),
      first_node_(table.fabric->link_count()),
      first_agent_(first_node_ + static_cast<SuspectId>(table.fabric->nodes().size())),
      first_host_(first_agent_ + static_cast<SuspectId>(table.hosts.size())),
      wide_into_(table.fabric->nodes().size()),
      probes_itself_(table.fabric->nodes().size()) {
  for (const Flow& flow : table.flows) {
    if (flow.src == flow.dst) probes_itself_[flow.src] = true;
  }
  list_passages();
  list_switch_groups();
}

void Incidence::list_passages() {
  const auto for_each_passage = [&](auto visit) {
    for (uint32_t id = 0; id < table_.flows.size(); ++id) {
      const Flow& flow = table_.flows[id];
      for (uint32_t back = 0; back <= (flow.round_trip ? 1U : 0U); ++back) {
        for_each_gate(flow, back == 1, [&](GateId gate, uint32_t stage) {
          visit(gate, Passage{id & 0x7FFFFF, back & 1, stage & 0xFF});
        });
      }
    }
  };
  starts_.assign(first_entry_ + 2 * table_.fabric->nodes().size() + 1, 0);
  for_each_passage([&](GateId gate, Passage) { ++starts_[gate + 1]; });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  passages_.resize(starts_.back());
  std::vector<uint32_t> next = starts_;
  for_each_passage([&](GateId gate, Passage passage) { passages_[next[gate]++] = passage; });
}

void Incidence::list_switch_groups() {
  for (GroupId group = first_node_; group < first_entry_; ++group) {
    if (passages(group).empty()) continue;
    for (const LinkId link : groups_.links(group)) {
      std::vector<Opening>& openings = wide_into_[table_.router->head(link)];
      if (openings.empty() || openings.back().gate != group) openings.push_back({group, 0});
      openings.back().share += groups_.share(group);
    }
  }
}

SuspectKind Incidence::kind_of(SuspectId suspect) const {
  if (suspect < first_node_) return SuspectKind::link;
  if (suspect >= first_agent_)
    return suspect < first_host_ ? SuspectKind::agent : SuspectKind::host;
  return table_.router->is_nic(suspect - first_node_) ? SuspectKind::nic
                                                      : SuspectKind::network_switch;
}

uint32_t Incidence::index_of(SuspectId suspect) const {
  if (suspect < first_agent_) return suspect < first_node_ ? suspect : suspect - first_node_;
  return suspect - (suspect < first_host_ ? first_agent_ : first_host_);
}

double Incidence::log_prior(SuspectId suspect) const {
  const double link =
      std::min(kParams.prior.max_link, kParams.prior.faulty_links / (first_node_ + 1.0));
  if (suspect < first_node_) return std::log(link);
  return std::log((kind_of(suspect) == SuspectKind::nic ? kParams.prior.nic_over_link
                                                        : kParams.prior.node_over_link) *
                  link);
}

bool Incidence::has_nic_as_rival(LinkId link) const {
  return probes_itself_[table_.router->head(link)] || probes_itself_[table_.router->tail(link)];
}

void Incidence::find_openings(SuspectId suspect, std::vector<Opening>& openings) const {
  openings.clear();
  const auto add = [&](GateId gate, float share = 1) {
    if (starts_[gate] < starts_[gate + 1]) openings.push_back({gate, share});
  };
  const uint32_t index = index_of(suspect);
  switch (kind_of(suspect)) {
    case SuspectKind::link:
      add(index);
      for (const GroupId group : groups_.holding(index)) {
        if (group < first_entry_) add(group, groups_.share(group));
      }
      break;
    case SuspectKind::network_switch:
      for (const LinkId link : table_.fabric->links_from(index)) add(reverse(link));
      openings.insert(openings.end(), wide_into_[index].begin(), wide_into_[index].end());
      break;
    case SuspectKind::nic:
      // Only a probe to itself tells a NIC from its cable. Without one, the cable stands for both.
      if (!probes_itself_[index]) break;
      for (const bool asks : {false, true}) add(entry(index, asks));
      break;
    case SuspectKind::agent:  // likewise, only the probes that it sends do
      if (!table_.hosts[index].probes) break;
      for (const NodeId nic : table_.hosts[index].nics) add(entry(nic, true));
      break;
    case SuspectKind::host:
      for (const NodeId nic : table_.hosts[index].nics) {
        for (const bool asks : {false, true}) add(entry(nic, asks));
      }
      // With one NIC in use, that NIC stands for the host.
      if (!openings.empty() &&
          (openings.front().gate - first_entry_) / 2 == (openings.back().gate - first_entry_) / 2) {
        openings.clear();
      }
  }
}

std::vector<Touch> Incidence::touches(SuspectId suspect, const Model& model) const {
  std::vector<Opening> openings;
  find_openings(suspect, openings);
  const Router& router = *table_.router;
  const SuspectKind kind = kind_of(suspect);
  std::vector<Touch> touches;
  for (const auto& [gate, share] : openings) {
    const bool may_be_stale =
        gate < first_entry_ && (kind == SuspectKind::link ? router.joins_switches(suspect)
                                                          : router.tier(index_of(suspect)) > 1);
    const float likely = std::min(
        share, 1 - (may_be_stale ? kParams.prior.stale_path : kParams.prior.stale_nic_path));
    for (const Passage passage : passages(gate)) {
      const uint32_t trial = model.trial_of(passage.flow, passage.back == 1);
      if (trial == kNone) continue;
      const int stage =
          passage.back * kReturnStage + 2 * passage.stage + (kind == SuspectKind::link ? 0 : 1);
      touches.push_back({trial, likely, static_cast<uint16_t>(stage)});
    }
  }
  if (openings.size() > 1) std::ranges::stable_sort(touches, {}, &Touch::trial);
  return touches;
}

}  // namespace graylink::inference
