#include "core/findings/drift/load.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/findings/counters/clues.hpp"
#include "core/findings/drift/review.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::drift {
namespace {

constexpr double kSlowShare = 0.7;  // of what its siblings carry
constexpr double kHaulsPerLink = 2;
constexpr double kHaulsPerSuspect = 4;
constexpr double kWorthOfASplit = 100;  // more than any leg can be worth for its links
constexpr size_t kLeastWitnesses = 2;
constexpr size_t kMostBottlenecks = 64;

template <class Visit>
void for_each_link(const Route& route, const EcmpGroups& groups, Visit visit) {
  for (const GroupId group : route) {
    for (const LinkId link : groups.links(group)) visit(link, group);
  }
}

std::optional<uint16_t> if_present(int32_t port) {
  return port == Evidence::kAbsent ? std::nullopt : std::optional(static_cast<uint16_t>(port));
}

// What each haul should have carried. Its siblings have as many links and the same line rate.
class Standard {
 public:
  Standard(std::span<const Haul> hauls, std::optional<double> expected) {
    std::map<Kind, std::vector<double>> rates;
    size_t met = 0;
    for (const Haul& haul : hauls) {
      rates[kind_of(haul)].push_back(haul.gbps);
      met += expected && meets(haul.gbps, *expected) ? 1 : 0;
    }
    for (auto& [kind, gbps] : rates) {
      std::ranges::sort(gbps);
      usual_[kind] = quantile(gbps, 0.75);  // suspects are measured again, which drags the median
    }
    if (expected && 4 * met >= hauls.size()) expected_ = *expected;
  }

  double usual(const Haul& haul) const { return usual_.at(kind_of(haul)); }
  bool misses_expectation(const Haul& haul) const { return !meets(haul.gbps, expected_); }
  bool is_slow(const Haul& haul) const {
    return misses_expectation(haul) || haul.gbps < kSlowShare * usual(haul);
  }

 private:
  using Kind = std::pair<size_t, double>;
  static Kind kind_of(const Haul& haul) { return {haul.leg->route.size(), haul.line_gbps}; }

  std::map<Kind, double> usual_;
  double expected_ = 0;
};

// Whether a leg crosses some of the links and not all, so that any rate narrows them down.
bool splits(const Leg& leg, const Bottleneck& neck) {
  const auto crossed = std::ranges::count_if(
      leg.route, [&](GroupId group) { return std::ranges::binary_search(neck.links, group); });
  return crossed > 0 && std::cmp_less(crossed, neck.links.size());
}

double line_rate(const Leg& leg, const Ports& ports) {
  double least = 0;
  const auto limit = [&](double gbps) {
    least = gbps > 0 && (least == 0 || gbps < least) ? gbps : least;
  };
  for (const NodeId nic : {leg.src, leg.dst}) {
    if (const PortView* port = ports.of_nic(nic)) limit(port->state().rate_gbps.value_or(0));
  }
  for_each_link(leg.route, ports.table().router->groups(),
                [&](LinkId link, GroupId) { limit(ports.table().fabric->from(link).rate_gbps); });
  return least;
}

Finding clue_of(const Bottleneck& neck, const Topology& fabric) {
  Finding clue{.symptom = Symptom::bandwidth, .cause = Cause::reduced_rate};
  clue.confidence = neck.hauls.size() > kLeastWitnesses ? clues::kSure : 0.9;
  for (const LinkId link : neck.links) {
    Suspect& suspect = link == neck.links.front() ? clue.suspect : clue.alternatives.emplace_back();
    suspect = Suspect::of_link(fabric, link);
    suspect.probability = clue.confidence / static_cast<double>(neck.links.size());
  }
  std::vector<double> rates;
  rates.reserve(neck.hauls.size());
  for (const Haul* haul : neck.hauls) rates.push_back(haul->gbps);
  clue.evidence.push_back(fmt::format(
      "{} over {} carried {}, where {} {}", count_of(rates.size(), "transfer"),
      clue.suspect.label(), format_gbps(median(rates)),
      neck.is_expectation ? "you expect" : "its siblings carry", format_gbps(neck.wanted_gbps)));
  return clue;
}

// A NIC that is slow both ways is held back by its bus, its port or its cable.
void join_directions(std::vector<Finding>& clues, const Topology& fabric) {
  for (size_t i = 0; i < clues.size(); ++i) {
    Finding& clue = clues[i];
    if (clue.suspect.kind != Suspect::Kind::link || !clue.alternatives.empty()) continue;
    const NodeId nic = fabric.from(clue.suspect.id).node;
    const auto twin = std::ranges::find_if(clues, [&](const Finding& other) {
      return other.suspect.is_reverse_of(clue.suspect) && other.alternatives.empty();
    });
    if (!fabric.node(nic).is_nic() || twin == clues.end()) continue;
    clue.suspect = Suspect::of_node(fabric, nic);
    clue.suspect.probability = clue.confidence;
    clue.evidence.push_back(twin->evidence.front());
    twin->confidence = 0;
  }
  std::erase_if(clues, [](const Finding& clue) { return clue.confidence == 0; });
}

}  // namespace

std::vector<Leg> legs_of(const Evidence& evidence, const FlowTable& table) {
  std::vector<Leg> legs;
  std::set<std::tuple<NodeId, NodeId, std::optional<uint16_t>>> seen;
  const auto add = [&](Leg leg) {
    if (seen.emplace(leg.src, leg.dst, leg.sport).second) legs.push_back(std::move(leg));
  };
  for (const Flow& flow : table.flows) {
    const uint32_t source = flow.source[kLarge];
    if (!flow.is_probe() || flow.src == flow.dst || source == kNone) continue;
    const Evidence::Flow& raw = evidence.flows()[source];
    if (!raw.delivered) continue;
    const auto out = if_present(raw.key.sport);
    const auto back = if_present(raw.key.return_sport);
    add({flow.src, flow.dst, out, back, flow.forward, flow.back});
    add({flow.dst, flow.src, back, out, flow.back, flow.forward});
  }
  return legs;
}

std::vector<Bottleneck> bottlenecks(std::span<const Haul> hauls, const EcmpGroups& groups,
                                    std::optional<double> expected_gbps) {
  const Standard standard(hauls, expected_gbps);
  absl::flat_hash_map<LinkId, double> best;  // that each link is known to have carried
  for (const Haul& haul : hauls) {
    for (const GroupId group : haul.leg->route) {
      if (groups.is_link(group) && !standard.is_slow(haul))
        best[group] = std::max(best[group], haul.gbps);
    }
  }
  std::map<LinkId, std::vector<const Haul*>> unexplained;
  for (const Haul& haul : hauls) {
    if (!standard.is_slow(haul)) continue;
    for_each_link(haul.leg->route, groups, [&](LinkId link, GroupId) {
      if (!best.contains(link)) unexplained[link].push_back(&haul);
    });
  }

  std::vector<Bottleneck> found;
  while (!unexplained.empty() && found.size() < kMostBottlenecks) {
    const auto most = std::ranges::max_element(unexplained, {},
                                               [](const auto& link) { return link.second.size(); });
    Bottleneck& neck = found.emplace_back();
    neck.hauls = most->second;
    neck.is_expectation = standard.misses_expectation(*neck.hauls.front());
    neck.wanted_gbps =
        neck.is_expectation ? expected_gbps.value_or(0) : standard.usual(*neck.hauls.front());
    for (auto& [link, slow] : unexplained) {
      if (slow == neck.hauls) neck.links.push_back(link);
      std::erase_if(slow, [&](const Haul* h) { return std::ranges::binary_search(neck.hauls, h); });
    }
    std::erase_if(unexplained, [](const auto& link) { return link.second.empty(); });
  }
  return found;
}

std::vector<const Leg*> plan_round(std::span<const Leg> legs, std::span<const Haul> done,
                                   const EcmpGroups& groups, LinkId links,
                                   std::optional<double> expected_gbps) {
  std::vector<double> wanted(links, kHaulsPerLink);
  const std::vector<Bottleneck> necks = bottlenecks(done, groups, expected_gbps);
  for (const Bottleneck& neck : necks) {
    for (const LinkId link : neck.links) wanted[link] = kHaulsPerSuspect;
  }
  absl::flat_hash_map<const Leg*, int> runs;
  for (const Haul& haul : done) {
    ++runs[haul.leg];
    for_each_link(haul.leg->route, groups,
                  [&](LinkId link, GroupId group) { wanted[link] -= groups.share(group); });
  }

  // A leg that has not been run tells more, since it has other links beside the one in question.
  std::vector<std::pair<double, const Leg*>> ranked;
  for (const Leg& leg : legs) {
    double worth = 0;
    for_each_link(leg.route, groups, [&](LinkId link, GroupId group) {
      worth += std::max(wanted[link], 0.0) * groups.share(group);
    });
    const auto is_split = [&](const Bottleneck& neck) { return splits(leg, neck); };
    if (runs[&leg] == 0 && std::ranges::any_of(necks, is_split)) worth += kWorthOfASplit;
    if (leg.is_usable && worth > 0.25) ranked.emplace_back(worth / (1 + 4 * runs[&leg]), &leg);
  }
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& it) { return it.first; });

  // Acknowledgements would wait behind another haul's data, so they may share only with each other.
  enum class Use : uint8_t { none, acknowledgements, data };
  std::vector<Use> uses(links);
  std::vector<const Leg*> round;
  for (const auto& [worth, leg] : ranked) {
    bool fits = true;
    for_each_link(leg->route, groups,
                  [&](LinkId link, GroupId) { fits &= uses[link] == Use::none; });
    for_each_link(leg->back, groups,
                  [&](LinkId link, GroupId) { fits &= uses[link] != Use::data; });
    if (!fits) continue;
    for_each_link(leg->back, groups,
                  [&](LinkId link, GroupId) { uses[link] = Use::acknowledgements; });
    for_each_link(leg->route, groups, [&](LinkId link, GroupId) { uses[link] = Use::data; });
    round.push_back(leg);
  }
  return round;
}

void add_shortfalls(const Evidence& evidence, const Ports& ports, std::vector<Finding>& clues,
                    std::vector<std::string>& notes) {
  const std::vector<Transfer>& transfers = evidence.logs().drift.transfers();
  if (transfers.empty()) return;
  const FlowTable& table = ports.table();
  const Topology& fabric = *table.fabric;
  std::map<std::tuple<NodeId, NodeId, std::optional<uint16_t>>, Leg> legs;
  for (const Leg& leg : legs_of(evidence, table)) legs[{leg.src, leg.dst, leg.sport}] = leg;

  std::vector<Haul> hauls;
  std::vector<double> rates;
  for (const Transfer& transfer : transfers) {
    const auto src = fabric.find(transfer.src);
    const auto dst = fabric.find(transfer.dst);
    const auto untraced = src && dst ? table.router->route(*src, *dst) : std::nullopt;
    if (!untraced) continue;
    const auto [entry, is_new] = legs.try_emplace({*src, *dst, transfer.sport});
    Leg& leg = entry->second;
    if (is_new) {
      std::tie(leg.src, leg.dst) = std::pair(*src, *dst);
      leg.route = *untraced;
    }
    hauls.push_back({&leg, transfer.gbps, line_rate(leg, ports)});
    rates.push_back(transfer.gbps);
  }
  const EcmpGroups& groups = table.router->groups();
  std::set<LinkId> loaded;
  for (const Haul& haul : hauls) {
    for (const GroupId group : haul.leg->route) {
      if (groups.is_link(group)) loaded.insert(group);
    }
  }
  notes.push_back(
      fmt::format("Under load, {} carried a median of {}, and are known to have crossed {} of {}.",
                  count_of(hauls.size(), "transfer"), format_gbps(median(rates)),
                  format_count(loaded.size()), count_of(fabric.link_count(), "link")));

  std::vector<Finding> found;
  for (const Bottleneck& neck : bottlenecks(hauls, groups, transfers.back().expected_gbps)) {
    if (neck.hauls.size() >= kLeastWitnesses) found.push_back(clue_of(neck, fabric));
  }
  join_directions(found, fabric);
  std::ranges::move(found, std::back_inserter(clues));
}

}  // namespace graylink::drift
