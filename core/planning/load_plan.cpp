#include "core/planning/load_plan.hpp"

#include <algorithm>
#include <utility>

namespace graylink::drift {
namespace {

constexpr double kTransfersPerLink = 2;
constexpr double kTransfersPerSuspect = 4;
constexpr double kWorthOfASplit = 100;  // more than any leg can be worth for its links

// Whether a leg crosses some of the links and not all, so that any rate narrows them down.
bool splits(const Leg& leg, const Bottleneck& neck) {
  const auto crossed = std::ranges::count_if(
      leg.route, [&](GroupId group) { return std::ranges::binary_search(neck.links, group); });
  return crossed > 0 && std::cmp_less(crossed, neck.links.size());
}

}  // namespace

std::vector<const Leg*> plan_round(std::span<const Leg> legs, std::span<const TransferResult> done,
                                   const EcmpGroups& groups, LinkId links,
                                   std::optional<double> expected_gbps) {
  std::vector<double> wanted(links, kTransfersPerLink);
  const std::vector<Bottleneck> necks = bottlenecks(done, groups, expected_gbps);
  for (const Bottleneck& neck : necks) {
    for (const LinkId link : neck.links) wanted[link] = kTransfersPerSuspect;
  }
  absl::flat_hash_map<const Leg*, int> runs;
  for (const TransferResult& result : done) {
    ++runs[result.leg];
    for_each_link(result.leg->route, groups,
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

  // Acknowledgements would wait behind another transfer's data, so they may share only with each
  // other.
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

}  // namespace graylink::drift
