#include "core/topology/rails.hpp"

#include <map>
#include <numeric>

namespace graylink {

Rails::Rails(size_t nodes) : island_(nodes), is_rail_(nodes) {
  std::iota(island_.begin(), island_.end(), 0);
}

NodeId Rails::root(NodeId node) {
  while (island_[node] != node) node = island_[node] = island_[island_[node]];
  return node;
}

void Rails::compare_islands(const Topology& fabric) {
  std::vector<uint32_t> sizes(island_.size());
  for (NodeId node = 0; node < island_.size(); ++node) ++sizes[island_[node] = root(node)];
  absl::flat_hash_map<std::string_view, std::map<NodeId, uint32_t>> hosts;  // its NICs, by island
  for (NodeId node = 0; node < island_.size(); ++node) {
    const std::string& host = fabric.node(node).host;
    if (!host.empty() && sizes[island_[node]] > 1) ++hosts[host][island_[node]];
  }
  absl::flat_hash_map<NicPair, uint32_t> matched;  // the NICs of one island that the other mirrors
  for (const auto& [host, islands] : hosts) {
    for (const auto& [one, nics] : islands) {
      for (const auto& [other, as_many] : islands) {
        if (one != other && nics == as_many) matched[{one, other}] += nics;
      }
    }
  }
  for (const auto& [pair, nics] : matched) {
    if (4 * nics >= 3 * std::max(sizes[pair.first], sizes[pair.second]))
      is_rail_[pair.first] = true;
  }
}

}  // namespace graylink
