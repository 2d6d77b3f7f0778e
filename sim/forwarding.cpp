#include "sim/forwarding.hpp"

#include <map>

#include "sim/rng.hpp"

namespace graylink::sim {

Forwarding::Forwarding(const Fabric& fabric)
    : fabric_(fabric),
      index_(fabric.topology.nodes().size()),
      next_hops_(fabric.switches.size()),
      tables_(fabric.switches.size()) {
  for (uint32_t i = 0; i < fabric.switches.size(); ++i) index_[fabric.switches[i]] = i;
  for (const NodeId nic : fabric.nics) index_[nic] = index_[fabric.leaf_of(nic)];
  for (LinkId link = 0; link < fabric.lines.size(); ++link) {
    if (fabric.touches_nic(link) || !fabric.lines[link].plugged) continue;
    next_hops_[index_[fabric.from(link)]].push_back({link, index_[fabric.to(link)]});
  }
}

const Forwarding::Table& Forwarding::table_for(NodeId nic) const {
  Table& table = tables_[index_[nic]];
  if (!table.empty()) return table;
  table.assign(next_hops_.size(), kFar);
  table[index_[nic]] = 0;
  std::vector<uint32_t> reached{index_[nic]};
  for (size_t i = 0; i < reached.size() && reached.size() < table.size(); ++i) {
    const auto hops = static_cast<uint8_t>(table[reached[i]] + 1);
    for (const NextHop& way : next_hops_[reached[i]]) {
      if (table[way.next] != kFar) continue;
      table[way.next] = hops;
      reached.push_back(way.next);
    }
  }
  return table;
}

Forwarding::NextHops Forwarding::next_hops_at(uint32_t at, const Table& table) const {
  NextHops ways;
  for (const NextHop& way : next_hops_[at]) {
    if (table[way.next] < table[at]) ways.push_back(way);
  }
  return ways;
}

bool Forwarding::joins(NodeId src, NodeId dst) const {
  return table_for(dst)[index_[src]] != kFar;
}

Route Forwarding::route(NodeId src, NodeId dst, uint64_t hash) const {
  if (src == dst || !joins(src, dst)) return {};
  const Table& table = table_for(dst);
  Route route{fabric_.uplink(src)};
  for (uint32_t at = index_[src]; table[at] > 0;) {
    const NextHops ways = next_hops_at(at, table);
    const NextHop& way = ways[hash_of({hash, at}) % ways.size()];
    route.push_back(way.link);
    at = way.next;
  }
  route.push_back(reverse(fabric_.uplink(dst)));
  return route;
}

std::vector<std::pair<LinkId, double>> Forwarding::spread(NodeId src, NodeId dst) const {
  if (src == dst || !joins(src, dst)) return {};
  const Table& table = table_for(dst);
  std::vector<std::pair<LinkId, double>> shares{{fabric_.uplink(src), 1},
                                                {reverse(fabric_.uplink(dst)), 1}};
  for (std::map<uint32_t, double> here{{index_[src], 1}}; !here.empty();) {
    std::map<uint32_t, double> next;
    for (const auto& [at, share] : here) {
      const NextHops ways = next_hops_at(at, table);
      for (const NextHop& way : ways) {
        shares.emplace_back(way.link, share / static_cast<double>(ways.size()));
        next[way.next] += shares.back().second;
      }
    }
    here = std::move(next);
  }
  return shares;
}

}  // namespace graylink::sim
