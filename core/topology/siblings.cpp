#include "core/topology/siblings.hpp"

#include <algorithm>

namespace graylink {

std::vector<Siblings> sibling_switches(const Topology& fabric, const Router& router) {
  std::vector<Siblings> sets;
  std::vector<bool> is_taken(fabric.nodes().size());
  std::vector<bool> is_below(is_taken.size());
  const auto add_neighbours = [&](NodeId node, int step, std::vector<bool>& is_added,
                                  std::vector<NodeId>& added) {
    for (const LinkId link : fabric.links_from(node)) {
      const NodeId next = router.head(link);
      if (router.tier(next) != router.tier(node) + step || is_added[next]) continue;
      is_added[next] = true;
      added.push_back(next);
    }
  };
  for (NodeId first = 0; first < is_taken.size(); ++first) {
    if (is_taken[first] || router.tier(first) < 2) continue;
    is_taken[first] = true;
    Siblings& set = sets.emplace_back(Siblings{{first}});
    for (size_t upper = 0, lower = 0; upper < set.switches.size(); ++upper) {
      add_neighbours(set.switches[upper], -1, is_below, set.below);
      while (lower < set.below.size())
        add_neighbours(set.below[lower++], 1, is_taken, set.switches);
    }
    std::ranges::sort(set.switches);
    std::ranges::sort(set.below);
  }
  return sets;
}

}  // namespace graylink
