#include "core/topology/merge/merge.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "core/topology/fabric.hpp"
#include "core/topology/merge/topology_merge.hpp"
#include "core/util/text.hpp"

namespace graylink {

MergedTopology merge_cablings(std::vector<Cabling> files, bool join_blocks) {
  const auto rank = [](const Cabling& file) {
    const bool is_nameless = !file.devices.empty() && file.devices.front().name_is_a_guess;
    return std::tuple(file.basis, is_nameless, !file.blocks.empty());
  };
  std::ranges::stable_sort(files, [&](const Cabling& a, const Cabling& b) {
    return rank(a) != rank(b) ? rank(a) < rank(b) : natural_less(a.file, b.file);
  });

  TopologyMerge merged(files);
  const auto first_hierarchy = static_cast<Cabling::Index>(
      std::ranges::find(files, Cabling::Basis::hierarchy, &Cabling::basis) - files.begin());
  std::vector<std::vector<std::pair<NodeId, NodeId>>> ends(first_hierarchy);
  for (Cabling::Index file = 0; file < first_hierarchy; ++file) {
    ends[file] = place_ends(merged, file);
    add_cables(merged, file, ends[file]);
  }
  for (Cabling::Index file = 0; file < first_hierarchy; ++file) find_missing(merged, file);
  for (Cabling::Index file = 0; file < first_hierarchy; ++file)
    add_host_cables(merged, file, ends[file]);
  for (Cabling::Index file = first_hierarchy; file < files.size(); ++file) {
    add_hierarchy(merged, file, join_blocks);
  }
  return std::move(merged).finish();
}

Cabling cabling_of(const Topology& topology, std::string file, Cabling::Basis basis) {
  Cabling cabling{.file = std::move(file), .basis = basis};
  std::unordered_map<std::string, Cabling::Index> hosts;
  std::vector<Cabling::End> ends;
  ends.reserve(topology.nodes().size());
  for (NodeId id = 0; id < topology.nodes().size(); ++id) {
    const Node& node = topology.node(id);
    Cabling::End& end = ends.emplace_back(static_cast<Cabling::Index>(cabling.devices.size()));
    if (!node.is_nic()) {
      cabling.devices.push_back({node.name, Cabling::kStated, node.guid, "", node.addresses});
      continue;
    }
    const std::string& host = node.host.empty() ? node.name : node.host;
    const auto [entry, is_new] = hosts.try_emplace(name_key(host), end.device);
    if (is_new) cabling.devices.push_back({host, -Cabling::kStated});
    end.device = entry->second;
    if (stands_for_host(topology, id)) continue;
    end.nic = cabling.nics.size();
    cabling.nics.push_back({end.device, node.name, node.guid, node.addresses});
  }
  const auto end_at = [&](const Port& port) {
    return Cabling::End{ends[port.node].device, port.name, port.address, ends[port.node].nic};
  };
  cabling.cables.reserve(topology.link_count() / 2);
  for (LinkId link = 0; link < topology.link_count(); link += 2) {
    const Port& from = topology.from(link);
    cabling.cables.push_back(
        {end_at(from), end_at(topology.to(link)), from.rate_gbps, from.possible_gbps});
  }
  return cabling;
}

}  // namespace graylink
