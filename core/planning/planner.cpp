#include "core/planning/planner.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/planning/probe_map.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kSurveyFlows = 10;  // for each NIC that has no place in the topology
constexpr int kRounds = 32;

// A black hole is placed only if two 5-tuples fall into it, so a fabric gets more flows at the same
// packet rate, up to the size at which the analysis would take too long.
constexpr double kMaxDensity = 1.8;
constexpr double kAffordableLinks = 100'000;

// A new flow that is less likely than this to cross a link is too dear a way to top it up.
constexpr double kMinChance = 1.0 / 8;

// A link that no trace has crossed, although its neighbours have this many flows, is not in use.
constexpr double kFlowsBeforeGivingUp = 1.5 * kFlowsPerLink;

class Planner {
 public:
  Planner(const Topology& fabric, std::span<const ProbeEndpoint> endpoints,
          std::span<const PlannedFlow> plan, const PathLookup& traced)
      : fabric_(fabric),
        endpoints_(endpoints),
        map_(fabric, endpoints, plan, traced),
        router_(map_.router()),
        random_(plan.size()),
        density_(std::clamp(kAffordableLinks / std::max<double>(fabric.link_count(), 1), 1.0,
                            kMaxDensity)),
        flows_in_(fabric.link_count()),
        leg_over_(fabric.link_count()),
        probes_itself_(endpoints.size()),
        probes_neighbour_(endpoints.size()) {
    for (const PlannedFlow& flow : plan) count(flow);
  }

  std::vector<PlannedFlow> extend() && {
    for (uint32_t id = 0; id < endpoints_.size(); ++id) {
      if (!probes_itself_[id]) keep(map_.add(id, id));
    }
    pair_within_switches();
    survey_unplaced();
    cover_links();
    return std::move(added_);
  }

 private:
  struct Want {
    LinkId link = 0;
    double flows = 0;
  };

  void count(const PlannedFlow& flow) {
    if (flow.src == flow.dst) {
      probes_itself_[flow.src] = true;
      return;
    }
    if (map_.edge_of(flow.src) == map_.edge_of(flow.dst)) probes_neighbour_[flow.src] = true;
    for (const ProbeMap::Leg& leg : ProbeMap::legs_of(flow)) {
      const Route route = map_.route(leg);
      flows_in_.resize(router_.groups().size());
      for (const GroupId group : route) {
        ++flows_in_[group];
        if (router_.groups().is_link(group)) leg_over_[group] = leg;
      }
    }
  }

  bool keep(const std::optional<PlannedFlow>& flow) {
    if (!flow) return false;
    added_.push_back(*flow);
    count(*flow);
    return true;
  }

  // The expected number of flows over a link.
  double coverage(LinkId link) const {
    double flows = flows_in_[link];
    for (const GroupId group : router_.groups().holding(link)) {
      if (group >= flows_in_.size()) break;
      flows += flows_in_[group] / static_cast<double>(router_.groups().links(group).size());
    }
    return flows;
  }

  // A flow that turns at the leaf tells a NIC's cable from the uplinks.
  void pair_within_switches() {
    for (const ProbeMap::Edge& edge : map_.edges()) {
      const size_t size = edge.members.size();
      for (size_t i = 0; size > 1 && i < size; ++i) {
        const uint32_t id = edge.members[i];
        if (!probes_neighbour_[id]) keep(map_.add(id, edge.members[(i + size - 1) % size]));
      }
    }
  }

  // With nothing known, NICs in natural order of name are likely neighbours, and the same device on
  // other hosts is likely on the same rail. Each NIC tries both kinds, near and far.
  void survey_unplaced() {
    std::vector<uint32_t> all(endpoints_.size());
    std::iota(all.begin(), all.end(), 0);
    std::vector<bool> lonely(all.size());
    for (const uint32_t id : all) lonely[id] = !map_.edge_of(id) && map_.started(id) <= 1;
    if (std::ranges::find(lonely, true) == lonely.end()) return;

    const auto node = [&](uint32_t id) -> const Node& { return fabric_.node(endpoints_[id].node); };
    std::ranges::sort(all, natural_less,
                      [&](uint32_t id) -> std::string_view { return node(id).name; });
    std::map<std::string, size_t> nics_on_host;
    std::map<size_t, std::vector<uint32_t>> rails;
    for (const uint32_t id : all) rails[nics_on_host[node(id).host]++].push_back(id);
    survey(all, lonely);
    for (const auto& [index, rail] : rails) survey(rail, lonely);
  }

  void survey(const std::vector<uint32_t>& ring, const std::vector<bool>& lonely) {
    constexpr size_t kFlowsEach = kSurveyFlows / 2;
    const size_t size = ring.size();
    for (size_t round = 0; size > 1 && round < kFlowsEach; ++round) {
      const bool all_in_turn = round == 0 || size <= kFlowsEach + 1;
      const size_t step = 1 + (all_in_turn ? round % (size - 1) : random_.below(size - 1));
      for (size_t i = 0; i < size; ++i) {
        if (lonely[ring[i]]) keep(map_.add(ring[i], ring[(i + step) % size]));
      }
    }
  }

  // Whether the other links that the same switch has to the same tier are well covered already.
  bool is_passed_over(LinkId link) const {
    if (!router_.joins_switches(link)) return false;
    double flows = 0;
    double siblings = 0;
    for (const LinkId other : fabric_.links_from(router_.tail(link))) {
      if (other == link || router_.tier(router_.head(other)) != router_.tier(router_.head(link))) {
        continue;
      }
      flows += coverage(other);
      ++siblings;
    }
    return flows > density_ * kFlowsBeforeGivingUp * siblings;
  }

  // The top of the fabric goes first, since its flows cover the links below on their way. Within a
  // tier each link gets one flow a round, so that none is starved by the others.
  void cover_links() {
    std::map<int, std::vector<Want>, std::greater<>> by_height;
    const bool traced = map_.has_seen_a_trace();
    for (LinkId link = 0; link < fabric_.link_count(); ++link) {
      const double flows = coverage(link);
      const double wanted = density_ * (traced && flows >= 1 ? kMinFlowsPerLink : kFlowsPerLink);
      if (flows >= wanted) continue;
      const int height = router_.tier(router_.head(link)) + router_.tier(router_.tail(link));
      by_height[height].push_back({link, wanted});
    }
    for (auto& [height, wants] : by_height) {
      // In order of id, the first switches would start most of the flows.
      for (size_t i = wants.size(); i > 1; --i) std::swap(wants[i - 1], wants[random_.below(i)]);
      for (int round = 0; round < kRounds && !wants.empty(); ++round) {
        std::erase_if(wants, [&](const Want& want) {
          return coverage(want.link) > want.flows - 1e-6 || !add_flow_over(want);
        });
      }
    }
  }

  bool add_flow_over(const Want& want) {
    if (map_.has_seen_a_trace() && !leg_over_[want.link] && is_passed_over(want.link)) return false;
    const auto ends = map_.ends_over(want.link);
    const std::optional<ProbeMap::Leg> known = leg_over_[want.link];
    // A leg that is known to cross the link does so again, and is given another way back.
    if (known && want.flows < density_ * kFlowsPerLink &&
        (!ends || chance(*ends, want.link) < kMinChance)) {
      return keep(map_.add(known->src, known->dst, known->port_slot));
    }
    return ends && keep(map_.add_between(ends->first, ends->second));
  }

  double chance(std::pair<uint32_t, uint32_t> ends, LinkId link) {
    for (const GroupId group : map_.route({ends.first, ends.second, ProbeMap::kUntraced})) {
      if (std::ranges::binary_search(router_.groups().links(group), link)) {
        return router_.groups().share(group);
      }
    }
    return 0;
  }

  const Topology& fabric_;
  std::span<const ProbeEndpoint> endpoints_;
  ProbeMap map_;
  const Router& router_;
  Random random_;
  double density_;
  std::vector<uint32_t> flows_in_;                      // by group
  std::vector<std::optional<ProbeMap::Leg>> leg_over_;  // by link: one that is sure to cross it
  std::vector<bool> probes_itself_;                     // by endpoint
  std::vector<bool> probes_neighbour_;
  std::vector<PlannedFlow> added_;
};

}  // namespace

std::vector<PlannedFlow> plan_probes(const Topology& fabric,
                                     std::span<const ProbeEndpoint> endpoints,
                                     std::span<const PlannedFlow> plan, const PathLookup& traced) {
  return Planner(fabric, endpoints, plan, traced).extend();
}

}  // namespace graylink
