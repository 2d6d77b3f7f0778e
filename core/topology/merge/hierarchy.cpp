// Merges files that say only which switch a host is on, or which switch is above another. Slurm's
// switches may have other names than the real ones, or not exist, so files with cables take
// precedence.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "core/topology/discovery.hpp"
#include "core/topology/merge/topology_merge.hpp"

namespace graylink {
namespace {

using Index = TopologyMerge::Index;

// The cables that other files give a host's NICs, each with the switch at its far end.
std::vector<std::pair<Index, NodeId>> uplinks_of(const TopologyMerge& merged, Index host,
                                                 Index file) {
  std::vector<std::pair<Index, NodeId>> uplinks;
  for (const NodeId nic : merged.vertices_of[host]) {
    for (const Index index : merged.vertices[nic].cables) {
      const TopologyMerge::Cable& cable = merged.cables[index];
      const NodeId far = cable.beyond(nic).vertex;
      if (!cable.is_removed && cable.file != file && !merged.is_nic(far)) {
        uplinks.emplace_back(index, far);
      }
    }
  }
  return uplinks;
}

// Connects the host's NICs that no other file has cabled, or else one NIC that represents them all.
void cable_host(TopologyMerge& merged, Index host, TopologyMerge::Cable cable) {
  std::vector<NodeId> nics;
  for (const NodeId nic : merged.vertices_of[host]) {
    const auto is_own = [&](Index index) {
      return merged.cables[index].file == cable.file && merged.cables[index].is_of_a_host;
    };
    if (merged.vertices[nic].node.name == merged.devices.all[host].name ||
        std::ranges::all_of(merged.vertices[nic].cables, is_own)) {
      nics.push_back(nic);
    }
  }
  if (nics.empty()) nics.push_back(merged.add_nic(host, merged.devices.all[host].name, cable.file));
  if (nics.size() > 1) cable.b = {cable.b.vertex};  // they cannot share one switch port
  cable.is_of_a_host = true;
  for (const NodeId nic : nics) {
    const auto repeats = [&](Index index) { return merged.cables[index].b.key == cable.b.key; };
    cable.a = {nic};
    if (std::ranges::none_of(merged.cables_between(nic, cable.b.vertex), repeats)) {
      merged.add_cable(cable);
    }
  }
}

// Whether other files already connect this host. `rivals` are the switches that this file knows. A
// host that is only on another of those is a contradiction; any other switch is another network.
bool is_accounted_for(TopologyMerge& merged, Index file, Index host, NodeId expected,
                      const std::string& expected_name, const std::set<NodeId>& rivals) {
  const auto uplinks = uplinks_of(merged, host, file);
  if (std::ranges::any_of(uplinks, [&](const auto& up) { return up.second == expected; })) {
    return true;
  }
  const auto elsewhere =
      std::ranges::find_if(uplinks, [&](const auto& up) { return rivals.contains(up.second); });
  if (elsewhere == uplinks.end()) return false;
  const TopologyMerge::Cable& cable = merged.cables[elsewhere->first];
  Difference difference{cable.is_seen ? Difference::Kind::miscabled : Difference::Kind::conflicting,
                        merged.devices.all[host].name, expected_name,
                        merged.label(cable.at(elsewhere->second))};
  difference.text =
      fmt::format("{}: {} leads to {} ({}), not to {} as {} declares.",
                  cable.is_seen ? "Miscabled" : "Conflicting", difference.at, difference.seen,
                  merged.files[cable.last_file].file, difference.declared, merged.files[file].file);
  merged.differences.push_back(std::move(difference));
  return true;
}

class HierarchyMerger {
 public:
  HierarchyMerger(TopologyMerge& merged, Index file)
      : merged_(merged), index_(file), file_(merged.files[file]), ids_(merged.devices.of[file]) {
    for (Index i = 0; i < ids_.size(); ++i) {
      if (!merged.devices.is_switch(ids_[i])) continue;
      Branch& branch = branches_[i];
      if (merged.vertices_of[ids_[i]].empty()) continue;
      branch.vertex = merged.vertices_of[ids_[i]].front();
      known_.insert(branch.vertex);
    }
    for (const Cabling::Cable& cable : file_.cables) {
      Branch& parent = branches_[cable.b.device];
      if (branches_.contains(cable.a.device)) {
        parent.switches.push_back(cable.a.device);
        branches_[cable.a.device].parents.push_back(cable.b.device);
      } else {
        parent.hosts.push_back(ids_[cable.a.device]);
      }
    }
    find_islands();
  }

  void merge(bool join_blocks) {
    for (auto& [index, branch] : branches_) {
      if (branch.vertex == kNoIndex) find_by_hosts(branch);
    }
    for (const Index index : from_the_bottom()) {
      Branch& branch = branches_[index];
      if (branch.vertex == kNoIndex) find_by_switches(branch);
      if (branch.vertex == kNoIndex) branch.vertex = merged_.switch_of(ids_[index], index_);
      for (const Index host : branch.hosts) add_host(host, index, branch);
    }
    for (const auto& [index, branch] : branches_) {
      for (const Index child : branch.switches) join(branches_[child], branch);
    }
    if (join_blocks && file_.blocks.size() > 1) add_unmapped();
  }

 private:
  struct Branch {
    std::vector<Index> hosts;     // by the draft's index
    std::vector<Index> switches;  // and these by the file's
    std::vector<Index> parents;
    NodeId vertex = kNoIndex;
    bool is_stand_in = false;  // for `vertex` and perhaps others, which have other names
  };

  // The connected components of the switches in earlier files.
  void find_islands() {
    island_.resize(merged_.vertices.size());
    std::iota(island_.begin(), island_.end(), 0);
    for (const TopologyMerge::Cable& cable : merged_.cables) {
      if (cable.is_removed || merged_.is_nic(cable.a.vertex) || merged_.is_nic(cable.b.vertex)) {
        continue;
      }
      const NodeId into = island_of(cable.b.vertex);
      island_[island_of(cable.a.vertex)] = into;
    }
  }

  NodeId island_of(NodeId vertex) {
    while (vertex < island_.size() && island_[vertex] != vertex) {
      vertex = island_[vertex] = island_[island_[vertex]];
    }
    return vertex;
  }

  // A leaf that no other file names is the switch that most of its hosts are on.
  void find_by_hosts(Branch& branch) {
    std::map<NodeId, size_t> votes;
    bool all_are_cabled = true;
    for (const Index host : branch.hosts) {
      const auto uplinks = uplinks_of(merged_, host, index_);
      all_are_cabled = all_are_cabled && !uplinks.empty();
      for (const auto& [cable, far] : uplinks) {
        if (!known_.contains(far)) ++votes[far];
      }
    }
    // If several leaves match one switch and some of their hosts are not on it, that switch is
    // probably the management network's.
    if (!all_are_cabled) {
      std::erase_if(votes, [&](const auto& vote) { return found_.contains(vote.first); });
    }
    if (votes.empty()) return;
    branch.vertex =
        std::ranges::max_element(votes, {}, &decltype(votes)::value_type::second)->first;
    branch.is_stand_in = true;
    found_.insert(branch.vertex);
  }

  // A parent that no other file names is dropped if its children are already connected.
  void find_by_switches(Branch& branch) {
    if (branch.switches.empty() || !branch.hosts.empty()) return;
    const NodeId first = branches_[branch.switches.front()].vertex;
    const bool joined = std::ranges::all_of(branch.switches, [&](Index child) {
      const NodeId vertex = branches_[child].vertex;
      return vertex < island_.size() && island_of(vertex) == island_of(first);
    });
    if (!joined) return;
    branch.vertex = first;
    branch.is_stand_in = true;
  }

  // Children before their parents, and any that are in a loop last.
  std::vector<Index> from_the_bottom() const {
    std::map<Index, size_t> waiting;
    std::vector<Index> order;
    for (const auto& [index, branch] : branches_) {
      waiting[index] = branch.switches.size();
      if (branch.switches.empty()) order.push_back(index);
    }
    for (size_t next = 0; next < order.size(); ++next) {
      for (const Index parent : branches_.at(order[next]).parents) {
        if (--waiting[parent] == 0) order.push_back(parent);
      }
    }
    for (const auto& [index, children] : waiting) {
      if (children > 0) order.push_back(index);
    }
    return order;
  }

  void add_host(Index host, Index leaf, const Branch& branch) {
    const std::string& name = file_.devices[leaf].name;
    if (is_accounted_for(merged_, index_, host, branch.vertex, name, known_)) return;
    if (branch.is_stand_in &&
        (is_accounted_for(merged_, index_, host, branch.vertex, name, found_) ||
         !uplinks_of(merged_, host, index_).empty())) {
      return;
    }
    cable_host(merged_, host, {.b = {branch.vertex}, .file = index_, .last_file = index_});
  }

  // Whether another file claims to list all of this switch's cables.
  bool is_complete(NodeId vertex) const {
    return merged_.is_declared(vertex) ||
           merged_.devices.all[merged_.vertices[vertex].device].survey != Cabling::Survey::partial;
  }

  void join(const Branch& child, const Branch& parent) {
    const NodeId a = child.vertex;
    const NodeId b = parent.vertex;
    if (a == b || !merged_.cables_between(a, b).empty()) return;
    if (island_of(a) == island_of(b) &&
        (child.is_stand_in || parent.is_stand_in || is_complete(a) || is_complete(b))) {
      return;
    }
    merged_.add_cable({.a = {a}, .b = {b}, .file = index_, .last_file = index_});
  }

  void add_unmapped() {
    Branch network;
    for (const Index block : file_.blocks) network.switches.push_back(block);
    find_by_switches(network);
    if (network.is_stand_in) return;
    merged_.devices.all.push_back({std::string(kUnmappedNetwork), Cabling::kStated});
    merged_.vertices_of.emplace_back();
    network.vertex = merged_.switch_of(static_cast<Index>(merged_.vertices_of.size() - 1), index_);
    for (const Index block : file_.blocks) join(branches_[block], network);
  }

  TopologyMerge& merged_;
  Index index_;
  const Cabling& file_;
  const std::vector<Index>& ids_;
  std::map<Index, Branch> branches_;  // by the file's index
  std::set<NodeId> known_;            // the switches that this file and an earlier one both name
  std::set<NodeId> found_;            // those that a leaf stands in for
  std::vector<NodeId> island_;
};

}  // namespace

void add_hierarchy(TopologyMerge& merged, Index file, bool join_blocks) {
  HierarchyMerger(merged, file).merge(join_blocks);
}

void add_host_cables(TopologyMerge& merged, Index file,
                     std::span<const std::pair<NodeId, NodeId>> ends) {
  const std::vector<Index>& ids = merged.devices.of[file];
  std::set<NodeId> switches;
  for (const Index device : ids) {
    if (merged.devices.is_switch(device)) switches.insert(merged.switch_of(device, file));
  }
  // Where a host is on one of its declared switches, the others are its other NICs.
  std::map<Index, std::vector<TopologyMerge::Cable>> by_host;
  for (size_t i = 0; i < ends.size(); ++i) {
    const auto [a, b] = ends[i];
    if (a != kNoIndex && b != kNoIndex) continue;
    const Cabling::Cable& told = merged.files[file].cables[i];
    const Cabling::End& far = a == kNoIndex ? told.b : told.a;
    by_host[ids[(a == kNoIndex ? told.a : told.b).device]].push_back(
        {{},
         {std::min(a, b), far.port, far.address},
         told.rate_gbps,
         told.possible_gbps,
         file,
         file});
  }
  for (const auto& [host, cables] : by_host) {
    std::set<NodeId> own;
    for (const TopologyMerge::Cable& cable : cables) own.insert(cable.b.vertex);
    std::set<NodeId> rivals;
    for (const auto& [cable, far] : uplinks_of(merged, host, file)) {
      if (switches.contains(far) && !own.contains(far)) rivals.insert(far);
    }
    for (const TopologyMerge::Cable& cable : cables) {
      if (!is_accounted_for(merged, file, host, cable.b.vertex, merged.label(cable.b), rivals)) {
        cable_host(merged, host, cable);
      }
    }
  }
}

}  // namespace graylink
