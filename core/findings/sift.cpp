#include "core/findings/sift.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "core/findings/counters/clues.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr double kMostlyShared = 0.6;

bool is_link(const Case& c) {
  return c.finding.suspect.kind == Suspect::Kind::link;
}

Family family_of(const Case& c) {
  return family_of(c.finding.symptom);
}

// Erases the cases for which `gives_way(case, other)` holds of some other that convicts and stays.
template <class GivesWay>
void drop_if(std::vector<Case>& cases, GivesWay gives_way) {
  std::vector<bool> is_dropped(cases.size());
  for (size_t i = cases.size(); i-- > 0;) {
    for (size_t other = 0; other < cases.size() && !is_dropped[i]; ++other) {
      is_dropped[i] = other != i && !is_dropped[other] && cases[other].convicts() &&
                      gives_way(cases[i], cases[other]);
    }
  }
  size_t next = 0;
  std::vector<Case> kept;
  for (Case& c : cases) {
    if (!is_dropped[next++]) kept.push_back(std::move(c));
  }
  cases = std::move(kept);
}

bool may_cross(Router& router, NodeId src, NodeId dst, const Suspect& place) {
  const bool of_link = place.kind == Suspect::Kind::link;
  const NodeId first = of_link ? router.tail(place.id) : place.id;
  const NodeId last = of_link ? router.head(place.id) : place.id;
  return router.distance(first, src) + (of_link ? 1 : 0) + router.distance(last, dst) ==
         router.distance(src, dst);
}

// The NIC that a suspect is, or whose cable it is.
std::optional<NodeId> nic_at(const Router& router, const Suspect& suspect) {
  if (suspect.kind == Suspect::Kind::nic) return suspect.id;
  if (suspect.kind != Suspect::Kind::link || router.joins_switches(suspect.id)) return std::nullopt;
  return router.is_nic(router.head(suspect.id)) ? router.head(suspect.id) : router.tail(suspect.id);
}

bool is_caused_by_host(const Case& c, const Case& cause, const FlowTable& table) {
  const Suspect& owner = cause.finding.suspect;
  const std::optional<NodeId> nic = nic_at(*table.router, c.finding.suspect);
  if (c.flows.empty() || c.finding.cause == Cause::corruption || c.finding.cause == Cause::flap)
    return false;
  const bool spoils_all = cause.finding.cause == Cause::slow_host ||
                          cause.finding.cause == Cause::driver ||
                          cause.finding.cause == Cause::pause_storm;
  if (!spoils_all && (family_of(c) != family_of(cause) || cause.of_agent)) return false;
  if (owner.kind == Suspect::Kind::nic)
    return nic == owner.id && (is_link(c) || cause.flows.empty());
  if (owner.kind != Suspect::Kind::host) return false;
  return nic ? table.hosts[table.host_of[*nic]].name == owner.name
             : c.of_agent && is_same(c.finding.suspect, owner);
}

bool counts_pauses(const PortView* port) {
  return port != nullptr &&
         (port->recent.has(Count::pauses_received) || port->recent.has(Count::pause_received_us));
}

// A storm weakens as it spreads. A few pauses explain a queue, but it takes many to explain more.
bool pauses_explain(const Case& c, const PortView& sender) {
  return c.finding.cause == Cause::congestion ? clues::is_slightly_paused(sender)
                                              : clues::is_paused(sender);
}

// Whether most flows of a case may have waited at a paused port, as far as the ports tell.
bool may_wait_at_pauses(const Case& c, const Ports& ports) {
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
  return static_cast<double>(paused) >= kMostlyShared * static_cast<double>(c.flows.size());
}

// Pauses spread back along the links that lead to their root.
bool is_pause_victim(const Case& c, const Case& storm, const Ports& ports) {
  if (storm.finding.cause != Cause::pause_storm || c.flows.empty()) return false;
  if (family_of(c) == Family::lossy && c.finding.cause != Cause::congestion) return false;
  Router& router = *ports.table().router;
  const NodeId root = storm.finding.suspect.id;
  const auto is_held_up = [&](LinkId link) {
    const PortView* sender = ports.at_tail(link);
    const PortView* receiver = ports.at_head(link);
    if (counts_pauses(sender)) return pauses_explain(c, *sender);
    if (receiver != nullptr && clues::is_pausing(*receiver)) return true;
    return router.distance(router.head(link), root) < router.distance(router.tail(link), root);
  };
  const auto is_victim = [&](const Suspect& suspect) {
    return suspect.kind == Suspect::Kind::link && is_held_up(suspect.id);
  };
  // Where many links are slow at once, the search may settle on their neighbours or their switch.
  if ((c.is_queue || !is_link(c)) && may_wait_at_pauses(c, ports)) return true;
  return is_victim(c.finding.suspect) || std::ranges::any_of(c.finding.alternatives, is_victim);
}

// A lossless fabric passes a queue back to the links that feed it, each less than the one before.
// Without pause counters, that tree is all that shows of it.
void fold_back_pressure(std::vector<Case>& cases, const Ports& ports) {
  const Router& router = *ports.table().router;
  const auto is_queue = [&](const Case& c) {
    const Suspect& suspect = c.finding.suspect;
    if (!c.convicts() || c.finding.cause != Cause::congestion || !c.finding.added_delay_us)
      return false;
    return suspect.kind == Suspect::Kind::network_switch ||
           (is_link(c) && !counts_pauses(ports.at_tail(suspect.id)));
  };
  const auto feeds = [&](const Case& c, const Case& next) {
    const Suspect& from = c.finding.suspect;
    const Suspect& to = next.finding.suspect;
    const NodeId end = is_link(c) ? router.head(from.id) : from.id;
    const auto starts_there = [&](const Suspect& s) {
      return (s.kind == Suspect::Kind::link ? router.tail(s.id) : s.id) == end;
    };
    return next.finding.added_delay_us > c.finding.added_delay_us && !router.is_nic(end) &&
           !from.is_reverse_of(to) &&
           (starts_there(to) || std::ranges::any_of(next.finding.alternatives, starts_there));
  };
  std::vector<size_t> queues;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (is_queue(cases[i])) queues.push_back(i);
  }
  std::ranges::stable_sort(queues, std::greater(),
                           [&](size_t i) { return cases[i].finding.added_delay_us; });
  std::map<size_t, size_t> roots;
  std::map<size_t, std::vector<std::string>> victims;  // by root
  for (const size_t i : queues) {
    const auto next =
        std::ranges::find_if(queues, [&](size_t j) { return feeds(cases[i], cases[j]); });
    roots[i] = next == queues.end() ? i : roots[*next];
    if (roots[i] != i) victims[roots[i]].push_back(cases[i].finding.suspect.label());
  }
  for (const auto& [root, labels] : victims) {
    cases[root].finding.evidence.push_back(
        "queues also stand on the way to it, as when pause frames spread: " + list_some(labels, 4));
  }
  for (const auto& [i, root] : std::views::reverse(roots)) {
    if (i != root) cases.erase(cases.begin() + static_cast<ptrdiff_t>(i));
  }
}

// Each direction brings its own alternatives, such as the parallel links of an untraced hop.
void join_directions(Finding& finding, const Finding& back) {
  std::vector<Suspect> all{finding.suspect, back.suspect};
  for (const Finding* side : {&std::as_const(finding), &back}) {
    for (const Suspect& other : side->alternatives) {
      const auto is_it = [&](const Suspect& held) { return is_same(held, other); };
      if (std::ranges::none_of(all, is_it)) all.push_back(other);
    }
  }
  double total = 0;
  for (const Suspect& suspect : all) total += suspect.probability;
  for (Suspect& suspect : all) suspect.probability *= finding.confidence / total;
  finding.suspect = all.front();
  finding.alternatives.assign(all.begin() + 1, all.end());
}

size_t shared_flows(const Case& a, const Case& b) {
  return std::ranges::count_if(
      a.flows, [&](uint32_t flow) { return std::ranges::binary_search(b.flows, flow); });
}

// Whether some other search explains the flows of a switch better, by several smaller faults.
bool is_outdone_by_parts(const Case& whole, std::span<const Case> cases) {
  if (is_link(whole) || whole.flows.empty()) return false;
  absl::flat_hash_map<size_t, double> gains;  // by analysis
  return std::ranges::any_of(cases, [&](const Case& part) {
    const bool is_part = part.analysis != whole.analysis && is_link(part) &&
                         family_of(part) == family_of(whole) && part.is_queue == whole.is_queue &&
                         !part.flows.empty() &&
                         static_cast<double>(shared_flows(part, whole)) >=
                             kMostlyShared * static_cast<double>(part.flows.size());
    return is_part && (gains[part.analysis] += part.gain) > whole.gain;
  });
}

}  // namespace

void drop_repeats(std::vector<Case>& cases) {
  for (Case& c : cases) {
    if (c.is_selective && is_outdone_by_parts(c, cases)) c.gain = 0;
  }
  std::ranges::stable_sort(cases, std::greater(), [](const Case& c) {
    // A slowed link also makes packets queue, and its rate is the better account of that.
    const bool is_slowed = c.finding.symptom == Symptom::delay && c.finding.large_packets;
    return std::pair(c.convicts(), is_slowed ? 2 * c.gain : c.gain);
  });
  std::vector<Case> kept;
  absl::flat_hash_map<std::pair<Family, uint32_t>, size_t> claimed;  // flows, by which analysis
  for (Case& c : cases) {
    const auto same = std::ranges::find_if(kept, [&](const Case& better) {
      return better.analysis != c.analysis && family_of(better) == family_of(c) &&
             overlap(better.finding, c.finding);
    });
    if (same != kept.end()) {
      if (!c.convicts() || !is_same(same->finding.suspect, c.finding.suspect)) continue;
      ++same->agreeing;
      if (!c.is_glimpsed && c.finding.large_packets == same->finding.large_packets)
        same->is_glimpsed = false;
      continue;
    }
    const auto shared = std::ranges::count_if(c.flows, [&](uint32_t flow) {
      const auto claim = claimed.find({family_of(c), flow});
      return claim != claimed.end() && claim->second != c.analysis;
    });
    if (shared > 0 &&
        static_cast<double>(shared) >= kMostlyShared * static_cast<double>(c.flows.size()))
      continue;
    for (const uint32_t flow : c.flows) claimed.try_emplace({family_of(c), flow}, c.analysis);
    kept.push_back(std::move(c));
  }
  cases = std::move(kept);
}

void drop_illusions(std::vector<Case>& cases, const FlowTable& table,
                    const inference::Cables& cables) {
  drop_if(cases, [&](const Case& c, const Case& dead) {
    if (!c.is_selective || dead.is_selective ||
        dead.finding.loss_rate < c.finding.loss_rate.value_or(0) / 2 ||
        dead.finding.suspect.kind == Suspect::Kind::host) {
      return false;
    }
    return std::ranges::all_of(c.flows, [&](uint32_t id) {
      const Flow& flow = table.flows[id];
      return may_cross(*table.router, flow.src, flow.dst, dead.finding.suspect) ||
             may_cross(*table.router, flow.dst, flow.src, dead.finding.suspect);
    });
  });

  // A cable that is too new to have been fitted shows as two equal delays.
  std::vector<LinkId> long_cables;
  const auto steady_delay = [](const Case& c) {
    const bool is_steady =
        is_link(c) && !c.is_queue && !c.finding.large_packets && !c.finding.began;
    return is_steady ? c.finding.added_delay_us.value_or(0) : 0;
  };
  for (const Case& c : cases) {
    const double delay = steady_delay(c);
    if (delay == 0 || !table.router->joins_switches(c.finding.suspect.id)) continue;
    const inference::Cables::Cable& cable = cables.all()[c.finding.suspect.id / 2];
    const auto mirrors = [&](const Case& other) {
      return other.finding.suspect.is_reverse_of(c.finding.suspect) &&
             std::abs(steady_delay(other) - delay) < 0.5;
    };
    // Where every uplink of a leaf is long, round trips put the whole length in either direction.
    // That is believed of a fabric that has other long cables.
    const auto is_as_long = [&](const auto& other) { return other.offset_us[kSmall] > delay / 4; };
    const bool is_unsplit = c.finding.names_one_cable() && !c.finding.direction_is_known() &&
                            std::ranges::any_of(cables.all(), is_as_long);
    const double room = cable.ceiling_us - cable.offset_us[kSmall];
    if (is_unsplit ? delay / 2 <= room : delay <= room && std::ranges::any_of(cases, mirrors)) {
      long_cables.push_back(c.finding.suspect.id);
    }
  }
  std::erase_if(cases, [&](const Case& c) {
    return steady_delay(c) > 0 && std::ranges::count(long_cables, c.finding.suspect.id) > 0;
  });
}

void drop_consequences(std::vector<Case>& cases, const Ports& ports) {
  drop_if(cases, [&](const Case& c, const Case& cause) {
    const std::optional<NodeId> nic = nic_at(*ports.table().router, cause.finding.suspect);
    const bool is_its_cable =
        c.of_agent && nic && family_of(c) == family_of(cause) &&
        ports.table().hosts[ports.table().host_of[*nic]].name == c.finding.suspect.name;
    return is_its_cable || is_caused_by_host(c, cause, ports.table()) ||
           is_pause_victim(c, cause, ports);
  });

  fold_back_pressure(cases, ports);

  // A cable goes down in both directions, and negotiates one rate for both.
  const auto is_of_cable = [](const Case& c) {
    return c.convicts() && (c.finding.cause == Cause::flap || c.finding.cause == Cause::small_mtu ||
                            c.is_cut || c.finding.symptom == Symptom::rate);
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto twin = std::find_if(
        cases.begin() + static_cast<ptrdiff_t>(i) + 1, cases.end(), [&](const Case& other) {
          return other.finding.suspect.is_reverse_of(cases[i].finding.suspect) &&
                 is_of_cable(other) && is_of_cable(cases[i]) &&
                 other.finding.cause == cases[i].finding.cause;
        });
    if (twin == cases.end()) continue;
    Finding& finding = cases[i].finding;
    join_directions(finding, twin->finding);
    std::erase_if(finding.evidence,
                  [](const std::string& line) { return line.starts_with("the other way"); });
    cases[i].flows.insert(cases[i].flows.end(), twin->flows.begin(), twin->flows.end());
    cases.erase(twin);
  }

  // Few round trips survive an outage, and the fastest of a few is slower than that of many.
  drop_if(cases, [](const Case& c, const Case& cable) {
    return c.finding.symptom == Symptom::delay && is_link(c) &&
           (cable.finding.cause == Cause::flap || cable.is_cut) &&
           overlap(c.finding, cable.finding);
  });

  // A host whose kernel sends its RoCE takes one "packet too big" for every path to that peer, so
  // the other links into the same switch seem to drop large packets too, in that direction only.
  drop_if(cases, [](const Case& c, const Case& cable) {
    const Suspect& small = cable.finding.suspect;
    return c.finding.cause == Cause::small_mtu && cable.finding.cause == Cause::small_mtu &&
           is_link(c) && c.finding.direction_is_known() && !cable.finding.direction_is_known() &&
           (c.finding.suspect.to == small.to || c.finding.suspect.to == small.from);
  });
}

}  // namespace graylink
