#include <algorithm>
#include <map>
#include <ranges>

#include "core/evidence/parameters.hpp"
#include "core/findings/passes/passes.hpp"

namespace graylink::passes {
namespace {

bool counts_pauses(const PortView* port) {
  return port != nullptr && port->counts_pauses();
}

// A storm weakens as it spreads. A few pauses explain a queue, but it takes many to explain more.
bool pauses_explain(const Candidate& c, const PortView& sender) {
  return sender.is_paused(c.finding.cause == Cause::congestion ? kParams.counters.slightly_paused
                                                               : 1);
}

// Whether most flows of a candidate may have waited at a paused port, as far as the ports tell.
bool may_wait_at_pauses(const Candidate& c, const Ports& ports) {
  const FlowTable& table = ports.table();
  const auto is_paused = [&](LinkId link) {
    const PortView* sender = ports.at_tail(link);
    return !counts_pauses(sender) || pauses_explain(c, *sender);
  };
  const auto may_pause = [&](GroupId group) {
    return std::ranges::any_of(table.router->groups().links(group), is_paused);
  };
  const auto paused = std::ranges::count_if(c.flows, [&](uint32_t id) {
    return std::ranges::any_of(table.flows[id].forward, may_pause) ||
           std::ranges::any_of(table.flows[id].back, may_pause);
  });
  return static_cast<double>(paused) >=
         kParams.causes.shared_flows * static_cast<double>(c.flows.size());
}

// Pauses spread back along the links that lead to their root.
bool is_pause_victim(const Candidate& c, const Candidate& storm, const Ports& ports) {
  if (storm.finding.cause != Cause::pause_storm || c.flows.empty()) return false;
  if (c.family() == Family::lossy && c.finding.cause != Cause::congestion) return false;
  Router& router = *ports.table().router;
  const NodeId root = storm.finding.suspect.id;
  const auto is_held_up = [&](LinkId link) {
    const PortView* sender = ports.at_tail(link);
    if (counts_pauses(sender)) return pauses_explain(c, *sender);
    return router.distance(router.head(link), root) < router.distance(router.tail(link), root);
  };
  const auto is_victim = [&](const Suspect& suspect) {
    return suspect.kind == Suspect::Kind::link && is_held_up(suspect.id);
  };
  // Where many links are slow at once, the search may settle on their neighbours or their switch.
  if ((c.is_queue() || !c.is_link()) && may_wait_at_pauses(c, ports)) return true;
  return is_victim(c.finding.suspect) || std::ranges::any_of(c.finding.alternatives, is_victim);
}

}  // namespace

void fold_pause_victims(Candidates& candidates, const Context& context) {
  drop_if(candidates, [&](const Candidate& c, const Candidate& storm) {
    return is_pause_victim(c, storm, context.ports);
  });
}

// A lossless fabric passes a queue back to the links that feed it, each less than the one before.
void fold_back_pressure(Candidates& candidates, const Context& context) {
  const Router& router = context.router();
  const auto is_queue = [&](const Candidate& c) {
    const Suspect& suspect = c.finding.suspect;
    if (!c.is_significant() || c.finding.cause != Cause::congestion || !c.finding.added_delay_us)
      return false;
    return suspect.kind == Suspect::Kind::network_switch ||
           (c.is_link() && !counts_pauses(context.ports.at_tail(suspect.id)));
  };
  const auto feeds = [&](const Candidate& c, const Candidate& next) {
    const Suspect& from = c.finding.suspect;
    const Suspect& to = next.finding.suspect;
    const NodeId end = c.is_link() ? router.head(from.id) : from.id;
    const auto starts_there = [&](const Suspect& s) {
      return (s.kind == Suspect::Kind::link ? router.tail(s.id) : s.id) == end;
    };
    return next.finding.added_delay_us > c.finding.added_delay_us && !router.is_nic(end) &&
           !from.is_reverse_of(to) &&
           (starts_there(to) || std::ranges::any_of(next.finding.alternatives, starts_there));
  };
  std::vector<size_t> queues;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (is_queue(candidates[i])) queues.push_back(i);
  }
  std::ranges::stable_sort(queues, std::greater(),
                           [&](size_t i) { return candidates[i].finding.added_delay_us; });
  std::map<size_t, size_t> roots;
  std::map<size_t, std::vector<std::string>> victims;  // by root
  for (const size_t i : queues) {
    const auto next =
        std::ranges::find_if(queues, [&](size_t j) { return feeds(candidates[i], candidates[j]); });
    roots[i] = next == queues.end() ? i : roots[*next];
    if (roots[i] != i) victims[roots[i]].push_back(candidates[i].finding.suspect.label());
  }
  for (const auto& [root, labels] : victims) {
    candidates[root].facts.emplace_back(fact::UpstreamQueues{labels});
  }
  for (const auto& [i, root] : std::views::reverse(roots)) {
    if (i != root) candidates.erase(candidates.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace graylink::passes
