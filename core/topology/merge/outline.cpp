// Merges what says only that a host is on a switch, or a switch under another. Slurm's switches
// need not bear the real ones' names, or exist at all, so they give way to any file with cables.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "core/topology/discovery.hpp"
#include "core/topology/merge/draft.hpp"

namespace graylink {
namespace {

using Index = Draft::Index;

// The cables that other files give a host's NICs, each with the switch at its far end.
std::vector<std::pair<Index, NodeId>> uplinks_of(const Draft& draft, Index host, Index file) {
  std::vector<std::pair<Index, NodeId>> uplinks;
  for (const NodeId nic : draft.vertices_of[host]) {
    for (const Index index : draft.vertices[nic].cables) {
      const Draft::Cable& cable = draft.cables[index];
      const NodeId far = cable.beyond(nic).vertex;
      if (!cable.is_removed && cable.file != file && !draft.is_nic(far)) {
        uplinks.emplace_back(index, far);
      }
    }
  }
  return uplinks;
}

// Cables the host's NICs that other files leave loose, or else one NIC that stands for them all.
void cable_host(Draft& draft, Index host, Draft::Cable cable) {
  std::vector<NodeId> nics;
  for (const NodeId nic : draft.vertices_of[host]) {
    const auto is_own = [&](Index index) {
      return draft.cables[index].file == cable.file && draft.cables[index].is_of_a_host;
    };
    if (draft.vertices[nic].node.name == draft.devices.all[host].name ||
        std::ranges::all_of(draft.vertices[nic].cables, is_own)) {
      nics.push_back(nic);
    }
  }
  if (nics.empty()) nics.push_back(draft.add_nic(host, draft.devices.all[host].name, cable.file));
  if (nics.size() > 1) cable.b = {cable.b.vertex};  // one port is not theirs all
  cable.is_of_a_host = true;
  for (const NodeId nic : nics) {
    const auto repeats = [&](Index index) { return draft.cables[index].b.key == cable.b.key; };
    cable.a = {nic};
    if (std::ranges::none_of(draft.cables_between(nic, cable.b.vertex), repeats)) {
      draft.add_cable(cable);
    }
  }
}

// Whether other files already account for this host. `rivals` are the switches that this file
// knows: to be only on another of those is a contradiction, and on any other is another network.
bool is_accounted_for(Draft& draft, Index file, Index host, NodeId expected,
                      const std::string& expected_name, const std::set<NodeId>& rivals) {
  const auto uplinks = uplinks_of(draft, host, file);
  if (std::ranges::any_of(uplinks, [&](const auto& up) { return up.second == expected; })) {
    return true;
  }
  const auto elsewhere =
      std::ranges::find_if(uplinks, [&](const auto& up) { return rivals.contains(up.second); });
  if (elsewhere == uplinks.end()) return false;
  const Draft::Cable& cable = draft.cables[elsewhere->first];
  Difference difference{cable.is_seen ? Difference::Kind::miscabled : Difference::Kind::conflicting,
                        draft.devices.all[host].name, expected_name,
                        draft.label(cable.at(elsewhere->second))};
  difference.text =
      fmt::format("{}: {} leads to {} ({}), not to {} as {} declares.",
                  cable.is_seen ? "Miscabled" : "Conflicting", difference.at, difference.seen,
                  draft.files[cable.last_file].file, difference.declared, draft.files[file].file);
  draft.differences.push_back(std::move(difference));
  return true;
}

class OutlineMerger {
 public:
  OutlineMerger(Draft& draft, Index file)
      : draft_(draft), index_(file), file_(draft.files[file]), ids_(draft.devices.of[file]) {
    for (Index i = 0; i < ids_.size(); ++i) {
      if (!draft.devices.is_switch(ids_[i])) continue;
      Branch& branch = branches_[i];
      if (draft.vertices_of[ids_[i]].empty()) continue;
      branch.vertex = draft.vertices_of[ids_[i]].front();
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
      if (branch.vertex == kNoIndex) branch.vertex = draft_.switch_of(ids_[index], index_);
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

  // The groups of switches that earlier files join.
  void find_islands() {
    island_.resize(draft_.vertices.size());
    std::iota(island_.begin(), island_.end(), 0);
    for (const Draft::Cable& cable : draft_.cables) {
      if (cable.is_removed || draft_.is_nic(cable.a.vertex) || draft_.is_nic(cable.b.vertex)) {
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
      const auto uplinks = uplinks_of(draft_, host, index_);
      all_are_cabled = all_are_cabled && !uplinks.empty();
      for (const auto& [cable, far] : uplinks) {
        if (!known_.contains(far)) ++votes[far];
      }
    }
    // Where several leaves claim one switch and some of their hosts are not on it, it is more
    // likely the management network's.
    if (!all_are_cabled) {
      std::erase_if(votes, [&](const auto& vote) { return found_.contains(vote.first); });
    }
    if (votes.empty()) return;
    branch.vertex =
        std::ranges::max_element(votes, {}, &decltype(votes)::value_type::second)->first;
    branch.is_stand_in = true;
    found_.insert(branch.vertex);
  }

  // A switch that no other file names is not needed to join switches that are joined already.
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
    if (is_accounted_for(draft_, index_, host, branch.vertex, name, known_)) return;
    if (branch.is_stand_in &&
        (is_accounted_for(draft_, index_, host, branch.vertex, name, found_) ||
         !uplinks_of(draft_, host, index_).empty())) {
      return;
    }
    cable_host(draft_, host, {.b = {branch.vertex}, .file = index_, .last_file = index_});
  }

  // Whether another file claims to list all of this switch's cables.
  bool is_complete(NodeId vertex) const {
    return draft_.is_declared(vertex) ||
           draft_.devices.all[draft_.vertices[vertex].device].survey != Cabling::Survey::partial;
  }

  void join(const Branch& child, const Branch& parent) {
    const NodeId a = child.vertex;
    const NodeId b = parent.vertex;
    if (a == b || !draft_.cables_between(a, b).empty()) return;
    if (island_of(a) == island_of(b) &&
        (child.is_stand_in || parent.is_stand_in || is_complete(a) || is_complete(b))) {
      return;
    }
    draft_.add_cable({.a = {a}, .b = {b}, .file = index_, .last_file = index_});
  }

  void add_unmapped() {
    Branch network;
    for (const Index block : file_.blocks) network.switches.push_back(block);
    find_by_switches(network);
    if (network.is_stand_in) return;
    draft_.devices.all.push_back({std::string(kUnmappedNetwork), Cabling::kStated});
    draft_.vertices_of.emplace_back();
    network.vertex = draft_.switch_of(static_cast<Index>(draft_.vertices_of.size() - 1), index_);
    for (const Index block : file_.blocks) join(branches_[block], network);
  }

  Draft& draft_;
  Index index_;
  const Cabling& file_;
  const std::vector<Index>& ids_;
  std::map<Index, Branch> branches_;  // by the file's index
  std::set<NodeId> known_;            // the switches that this file and an earlier one both name
  std::set<NodeId> found_;            // those that a leaf stands in for
  std::vector<NodeId> island_;
};

}  // namespace

void add_outline(Draft& draft, Index file, bool join_blocks) {
  OutlineMerger(draft, file).merge(join_blocks);
}

void add_host_cables(Draft& draft, Index file, std::span<const std::pair<NodeId, NodeId>> ends) {
  const std::vector<Index>& ids = draft.devices.of[file];
  std::set<NodeId> switches;
  for (const Index device : ids) {
    if (draft.devices.is_switch(device)) switches.insert(draft.switch_of(device, file));
  }
  // Where a host is on one of its declared switches, the others are its other NICs.
  std::map<Index, std::vector<Draft::Cable>> by_host;
  for (size_t i = 0; i < ends.size(); ++i) {
    const auto [a, b] = ends[i];
    if (a != kNoIndex && b != kNoIndex) continue;
    const Cabling::Cable& told = draft.files[file].cables[i];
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
    for (const Draft::Cable& cable : cables) own.insert(cable.b.vertex);
    std::set<NodeId> rivals;
    for (const auto& [cable, far] : uplinks_of(draft, host, file)) {
      if (switches.contains(far) && !own.contains(far)) rivals.insert(far);
    }
    for (const Draft::Cable& cable : cables) {
      if (!is_accounted_for(draft, file, host, cable.b.vertex, draft.label(cable.b), rivals)) {
        cable_host(draft, host, cable);
      }
    }
  }
}

}  // namespace graylink
