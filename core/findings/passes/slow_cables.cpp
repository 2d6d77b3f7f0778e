#include <algorithm>
#include <set>

#include "core/evidence/parameters.hpp"
#include "core/findings/passes/passes.hpp"
#include "core/findings/queue_times.hpp"

namespace graylink::passes {
namespace {

bool is_slow_cable(const Candidate& c) {
  return c.finding.symptom == Symptom::rate && c.finding.suspect.is_fabric_link();
}

bool shares_a_cable(const Finding& a, const Finding& b) {
  return overlap(a, b) || a.suspect.is_reverse_of(b.suspect);
}

// Pause frames pass a cable's queue back to the links that feed it.
fact::UpstreamQueues absorb_feeders(LinkId cable, double wait_us, const Candidates& candidates,
                                    const Router& router, std::vector<bool>& is_effect) {
  std::set<NodeId> full{router.tail(cable), router.head(cable)};
  fact::UpstreamQueues upstream;
  for (size_t known = 0; std::exchange(known, full.size()) < full.size();) {
    for (size_t i = 0; i < candidates.size(); ++i) {
      const Finding& other = candidates[i].finding;
      const Suspect& at = other.suspect;
      const bool is_queue = other.cause == Cause::congestion || other.cause == Cause::pause_storm;
      const bool is_in_fabric = at.is_fabric_link() || at.kind == Suspect::Kind::network_switch;
      if (is_effect[i] || !is_queue || !is_in_fabric || other.added_delay_us > 2 * wait_us)
        continue;
      const NodeId end = at.is_fabric_link() ? router.head(at.id) : at.id;
      if (router.is_nic(end) || !full.contains(end)) continue;
      is_effect[i] = true;
      if (candidates[i].is_significant()) upstream.places.push_back(at.label());
      if (at.is_fabric_link()) full.insert(router.tail(at.id));
    }
  }
  return upstream;
}

// Marks what one slow cable causes, and makes that its evidence.
void absorb_effects(Candidate& slow, const Candidates& candidates, const Context& context,
                    std::vector<bool>& is_effect) {
  Finding& finding = slow.finding;
  double longest_wait_us = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Finding& other = candidates[i].finding;
    if ((other.symptom != Symptom::delay && other.cause != Cause::congestion) ||
        other.suspect.kind != Suspect::Kind::link || !shares_a_cable(other, finding))
      continue;
    is_effect[i] = true;
    if (!candidates[i].is_significant()) continue;
    if (other.large_packets) {
      finding.began = other.began;
      finding.ended = other.ended;
    } else {
      longest_wait_us = std::max(longest_wait_us, other.added_delay_us.value_or(0));
    }
  }
  if (longest_wait_us > 0) slow.facts.emplace_back(fact::OwnQueue{longest_wait_us});
  // Among many queues a search may miss the cable's own, in which its flows wait all the same.
  const auto waits = QueueTimes(context.whole()).waits_of(slow);
  if (waits && waits->share >= kParams.queues.min_share)
    longest_wait_us = std::max(longest_wait_us, waits->mean_us / waits->share);
  if (longest_wait_us == 0) return;
  fact::UpstreamQueues upstream =
      absorb_feeders(finding.suspect.id, longest_wait_us, candidates, context.router(), is_effect);
  // Where pauses reach the NICs, every flow waits, and a search may settle on any link.
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].queueing != Queueing::stands_out &&
        candidates[i].finding.added_delay_us <= 2 * longest_wait_us)
      is_effect[i] = true;
  }
  if (!upstream.places.empty()) slow.facts.emplace_back(std::move(upstream));
}

}  // namespace

void fold_into_slow_cables(Candidates& candidates, const Context& context) {
  std::vector<bool> is_effect(candidates.size());
  for (Candidate& c : candidates) {
    if (is_slow_cable(c) && c.is_significant() && !c.may_be_chance(context.searches))
      absorb_effects(c, candidates, context, is_effect);
  }
  Candidates kept;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (!is_effect[i]) kept.push_back(std::move(candidates[i]));
  }
  candidates = std::move(kept);
}

void clear_full_cables(Candidates& candidates, const Context& context) {
  for (Candidate& c : candidates) {
    const auto is_doubted = [&](const Candidate& other) {
      return is_slow_cable(other) && shares_a_cable(other.finding, c.finding);
    };
    if (c.finding.cause != Cause::congestion || !c.is_significant() ||
        !c.finding.suspect.is_fabric_link() || std::ranges::any_of(candidates, is_doubted))
      continue;
    if (context.capacities().has_full_rate(c.finding.suspect.id))
      c.facts.emplace_back(fact::Sign::full_rate);
  }
}

}  // namespace graylink::passes
