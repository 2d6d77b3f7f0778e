#include "core/report/drain.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/report/advice.hpp"
#include "core/topology/discovery.hpp"
#include "core/topology/link_name.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxLeavesTried = 32;

size_t hosts_among(const Topology& fabric, const auto& nodes) {
  std::set<std::string> hosts;
  for (const NodeId node : nodes) {
    for (const LinkId link : fabric.links_from(node)) {
      const Node& peer = fabric.node(fabric.to(link).node);
      if (peer.is_nic()) hosts.insert(host_of(peer));
    }
  }
  return hosts.size();
}

bool is_down(const Finding& finding) {
  return finding.symptom == Symptom::down && finding.cause != Cause::flap;
}

std::string step_for_switch(const Topology& fabric, const Router& router, Redundancy& redundancy,
                            NodeId node) {
  const std::string& name = fabric.node(node).name;
  const DrainEffect effect =
      router.tier(node) == 1 ? DrainEffect{.hosts_cut_off = hosts_among(fabric, std::array{node})}
                             : redundancy.without(fabric.links_from(node), false);
  if (effect.hosts_cut_off > 0) {
    return fmt::format("Draining {} would cut off {}, so drain those in the scheduler first.", name,
                       count_of(effect.hosts_cut_off, "host"));
  }
  return effect.uplinks == 0 ? "" : fmt::format("If {} is drained, {}.", name, effect.text(fabric));
}

std::string step_for_cable(const Topology& fabric, Redundancy& redundancy, const Suspect& link) {
  const DrainEffect effect = redundancy.without(std::array{link.id}, false);
  if (effect.hosts_cut_off > 0 || effect.kept == 0) {
    return fmt::format("Do not drain this link: {}. Repair it in place, or first move their jobs.",
                       effect.text(fabric));
  }
  redundancy.take_out(link.id);
  return fmt::format("Drain the link at {}, so that traffic takes the other paths: {}.",
                     with_port(link.from, link.from_port), effect.text(fabric));
}

}  // namespace

std::string DrainEffect::text(const Topology& fabric) const {
  const std::string left =
      fmt::format("{} keeps {} of {}", fabric.node(worst).name, kept, count_of(uplinks, "uplink"));
  return hosts_cut_off == 0
             ? left
             : fmt::format("{}, which cuts off {}", left, count_of(hosts_cut_off, "host"));
}

Redundancy::Redundancy(const Topology& fabric, const Router& router)
    : fabric_(fabric), router_(router), is_out_(fabric.link_count() / 2) {}

// A cable within one tier, as between two leaves, counts as an uplink of both.
bool Redundancy::goes_up(LinkId link) const {
  return router_.joins_switches(link) &&
         router_.tier(router_.head(link)) >= router_.tier(router_.tail(link));
}

std::vector<NodeId> Redundancy::leaves_below(NodeId node) const {
  std::vector<NodeId> row{node};
  while (!row.empty() && router_.tier(row.front()) > 1) {
    std::set<NodeId> below;
    for (const NodeId upper : row) {
      for (const LinkId link : fabric_.links_from(upper)) {
        if (!goes_up(link) && below.size() < kMaxLeavesTried) below.insert(router_.head(link));
      }
    }
    row.assign(below.begin(), below.end());
  }
  return row;
}

size_t Redundancy::leaves_reached_from(NodeId leaf) const {
  std::vector<NodeId> reached{leaf};
  std::vector<bool> is_reached(fabric_.nodes().size());
  is_reached[leaf] = true;
  for (const bool upwards : {true, false}) {
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const LinkId link : fabric_.links_from(reached[i])) {
        const NodeId next = router_.head(link);
        if (is_out_[link / 2] || is_reached[next] || !goes_up(upwards ? link : reverse(link)))
          continue;
        is_reached[next] = true;
        reached.push_back(next);
      }
    }
  }
  return std::ranges::count_if(reached, [&](NodeId node) { return router_.tier(node) == 1; });
}

DrainEffect Redundancy::without(std::span<const LinkId> cables, bool is_exact) {
  std::vector<LinkId> taken;
  std::set<NodeId> lower_ends;
  for (const LinkId link : cables) {
    if (!router_.joins_switches(link)) continue;
    if (!is_out_[link / 2]) taken.push_back(link);
    // A switch that is drained whole needs no uplinks.
    if (goes_up(link) && cables.size() == 1) lower_ends.insert(router_.tail(link));
    if (goes_up(reverse(link))) lower_ends.insert(router_.head(link));
  }
  const auto set_out = [&](bool is_out) {
    for (const LinkId link : taken) is_out_[link / 2] = is_out;
  };
  set_out(true);
  DrainEffect effect;
  std::set<NodeId> leaves;
  for (const NodeId node : lower_ends) {
    DrainEffect own{.worst = node};
    for (const LinkId link : fabric_.links_from(node)) {
      own.uplinks += goes_up(link) ? 1 : 0;
      own.kept += goes_up(link) && !is_out_[link / 2] ? 1 : 0;
    }
    if (effect.uplinks == 0 || own.kept * effect.uplinks < effect.kept * own.uplinks) effect = own;
    if ((is_exact || 2 * own.kept <= own.uplinks) && leaves.size() < kMaxLeavesTried)
      std::ranges::copy(leaves_below(node), std::inserter(leaves, leaves.end()));
  }
  std::erase_if(leaves, [&](NodeId leaf) {
    set_out(true);
    const size_t after = leaves_reached_from(leaf);
    set_out(false);
    return after == leaves_reached_from(leaf);
  });
  set_out(false);
  effect.hosts_cut_off = hosts_among(fabric_, leaves);
  return effect;
}

void advise_drains(const Topology& fabric, const Router& router, std::span<Candidate> candidates,
                   std::span<const Finding> unmeasured) {
  Redundancy redundancy(fabric, router);
  const auto take_out = [&](const Finding& finding) {
    if (finding.suspect.is_fabric_link() && finding.names_one_cable())
      redundancy.take_out(finding.suspect.id);
  };
  std::ranges::for_each(unmeasured, take_out);
  for (const Candidate& c : candidates) {
    if (c.is_significant() && is_down(c.finding)) take_out(c.finding);
  }
  // Where not all can be drained, the worst is.
  std::vector<std::reference_wrapper<Candidate>> by_harm(candidates.begin(), candidates.end());
  std::ranges::stable_sort(by_harm, std::greater(),
                           [](const Candidate& c) { return harm_of(c.finding); });
  for (Candidate& c : by_harm) {
    Finding& finding = c.finding;
    const Suspect& suspect = finding.suspect;
    const bool is_unmapped = suspect.from == kUnmappedNetwork || suspect.to == kUnmappedNetwork ||
                             suspect.name == kUnmappedNetwork;
    if (!c.is_significant() || !finding.names_one_cable() || !is_helped_by_draining(finding) ||
        suspect.id == Suspect::kOffFabric || finding.symptom == Symptom::unreachable)
      continue;
    std::vector<std::string>& steps = finding.next_steps;
    if (const std::vector<std::string> hosts = hosts_of(suspect, fabric); !hosts.empty()) {
      steps.push_back(fmt::format(
          "Drain {} in the scheduler before the work, since taking this out of service cuts {} "
          "off.",
          list_some(hosts, 2), suspect.kind == Suspect::Kind::host ? "the host" : "its NIC"));
    } else if (is_unmapped) {
      continue;
    } else if (suspect.is_fabric_node()) {
      if (std::string step = step_for_switch(fabric, router, redundancy, suspect.id); !step.empty())
        steps.push_back(std::move(step));
    } else if (!is_down(finding)) {
      steps.insert(steps.begin(), step_for_cable(fabric, redundancy, suspect));
    }
  }
}

}  // namespace graylink
