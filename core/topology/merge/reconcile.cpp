#include "core/topology/merge/reconcile.hpp"

#include <algorithm>
#include <map>

#include <absl/container/flat_hash_map.h>

#include "core/topology/names.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr NodeId kUnknown = UINT32_MAX;
using Kind = Difference::Kind;
using Votes = std::map<NodeId, size_t>;

// The node with more than two thirds of the votes.
std::optional<NodeId> winner(const Votes& votes) {
  size_t total = 0;
  for (const auto& [node, count] : votes) total += count;
  for (const auto& [node, count] : votes) {
    if (3 * count > 2 * total) return node;
  }
  return std::nullopt;
}

class Reconciler {
 public:
  Reconciler(Topology& fabric, std::span<const Trace> traces) : fabric_(fabric) {
    absl::flat_hash_map<std::string_view, uint32_t> ids;
    walks_.reserve(traces.size());
    for (const Trace& trace : traces) {
      if (trace.path->empty() || trace.src == trace.dst) continue;
      Walk& walk = walks_.emplace_back(Walk{trace});
      for (const Hop& hop : *trace.path) {
        const auto [entry, is_new] = ids.try_emplace(hop.name, hops_.size());
        if (is_new) hops_.push_back({hop.name, find_switch(hop.name)});
        walk.hops.push_back(entry->second);
      }
    }
  }

  std::vector<Difference> reconcile() && {
    if (deduce_addresses()) deduce_addresses();  // the leaves' first, and then the spines'
    count_steps();
    move_nics();
    add_cables();
    if (!removed_.empty()) {
      fabric_ = with_cables(fabric_, [&](LinkId link) { return !removed_.contains(link / 2); });
    }
    for (const auto& [from, to] : added_) fabric_.add_cable(from, to);
    return std::move(differences_);
  }

 private:
  struct NamedHop {
    std::string name;
    NodeId node = kUnknown;
    size_t walks = 0;
  };

  struct Walk {
    Trace trace;
    std::vector<uint32_t> hops;
  };

  // From one hop to the next, by the port that it was entered by.
  using Step = std::tuple<uint32_t, uint32_t, std::string_view>;

  NodeId find_switch(const std::string& name) const {
    const auto node = fabric_.find(name);
    return node && !fabric_.node(*node).is_nic() ? *node : kUnknown;
  }

  std::vector<LinkId> links_between(NodeId a, NodeId b) const {
    const bool from_b = fabric_.links_from(b).size() < fabric_.links_from(a).size();
    std::vector<LinkId> links;
    for (const LinkId link : fabric_.links_from(from_b ? b : a)) {
      if (fabric_.to(link).node == (from_b ? a : b)) links.push_back(from_b ? reverse(link) : link);
    }
    return links;
  }

  // The only switch that is next to `a`, and to `b` if that is known.
  NodeId only_switch_beside(NodeId a, NodeId b) {
    const auto [entry, is_new] = beside_.try_emplace({a, b}, kUnknown);
    if (!is_new) return entry->second;
    for (const LinkId link : fabric_.links_from(a)) {
      const NodeId next = fabric_.to(link).node;
      if (fabric_.node(next).is_nic() || next == entry->second) continue;
      if (b != kUnknown && links_between(next, b).empty()) continue;
      if (entry->second != kUnknown) return entry->second = kUnknown;
      entry->second = next;
    }
    return entry->second;
  }

  // The switch that the cabling predicts for a hop, and the neighbour that predicts it.
  std::pair<NodeId, NodeId> expected_at(const Walk& walk, size_t i) {
    const size_t last = walk.hops.size() - 1;
    if (i > 0 && i < last) {
      const NodeId before = hops_[walk.hops[i - 1]].node;
      const NodeId after = hops_[walk.hops[i + 1]].node;
      const bool is_between = before != kUnknown && after != kUnknown && before != after;
      return {is_between ? only_switch_beside(before, after) : kUnknown, before};
    }
    const NodeId first_leaf = only_switch_beside(walk.trace.src, kUnknown);
    const NodeId last_leaf = only_switch_beside(walk.trace.dst, kUnknown);
    // A path that is shorter than the cabling allows crossed L2 bridges, which traceroute cannot
    // see.
    const bool too_short = last < 2 && first_leaf != last_leaf &&
                           (last == 0 || first_leaf == kUnknown || last_leaf == kUnknown ||
                            links_between(first_leaf, last_leaf).empty());
    if (too_short) return {kUnknown, kUnknown};
    return i == 0 ? std::pair{first_leaf, walk.trace.src} : std::pair{last_leaf, walk.trace.dst};
  }

  // Each neighbour votes once, so that one busy host that is miscabled does not outvote the others.
  bool deduce_addresses() {
    std::map<uint32_t, std::set<std::pair<NodeId, NodeId>>> ballots;
    for (const Walk& walk : walks_) {
      for (size_t i = 0; i < walk.hops.size(); ++i) {
        const NamedHop& hop = hops_[walk.hops[i]];
        if (hop.node != kUnknown || hop.name.empty()) continue;
        const auto ballot = expected_at(walk, i);
        if (ballot.first != kUnknown) ballots[walk.hops[i]].insert(ballot);
      }
    }
    bool learnt = false;
    for (const auto& [index, cast] : ballots) {
      Votes votes;
      for (const auto& [node, voter] : cast) ++votes[node];
      const auto node = winner(votes);
      const auto address = canonical_ip(hops_[index].name);
      if (!node || !address || fabric_.find(*address) || is_anycast(*address)) continue;
      fabric_.add_node({.kind = Node::Kind::network_switch,
                        .name = fabric_.node(*node).name,
                        .addresses = {*address}});
      hops_[index].node = *node;
      learnt = true;
    }
    return learnt;
  }

  bool is_anycast(const std::string& address) {
    if (declared_addresses_.empty()) {
      declared_addresses_.insert("");
      for (const Node& node : fabric_.nodes()) {
        declared_addresses_.insert(node.addresses.begin(), node.addresses.end());
      }
    }
    return declared_addresses_.contains(address);
  }

  void count_steps() {
    absl::flat_hash_map<Step, size_t> steps;
    edges_.resize(fabric_.nodes().size());
    for (const Walk& walk : walks_) {
      for (size_t i = 0; i < walk.hops.size(); ++i) {
        ++hops_[walk.hops[i]].walks;
        if (i > 0) ++steps[{walk.hops[i - 1], walk.hops[i], (*walk.trace.path)[i].port}];
      }
      for (const auto& [nic, hop] : {std::pair{walk.trace.src, walk.hops.front()},
                                     std::pair{walk.trace.dst, walk.hops.back()}}) {
        if (hops_[hop].node != kUnknown) ++edges_[nic][hops_[hop].node];
      }
    }
    steps_.insert(steps.begin(), steps.end());
    for (const NamedHop& hop : hops_) walks_through_[hop.node] += hop.walks;
  }

  bool has_nics(NodeId node) const {
    return std::ranges::any_of(fabric_.links_from(node), [&](LinkId link) {
      return fabric_.node(fabric_.to(link).node).is_nic();
    });
  }

  void move_nics() {
    for (NodeId nic = 0; nic < edges_.size(); ++nic) {
      const auto leaf = winner(edges_[nic]);
      if (!leaf || !links_between(nic, *leaf).empty()) continue;
      const std::span<const LinkId> links = fabric_.links_from(nic);
      Difference difference{Kind::undeclared, fabric_.node(nic).name, "", fabric_.node(*leaf).name};
      const std::string paths = count_of(edges_[nic][*leaf], "traced path");
      if (links.empty()) {
        difference.text = fmt::format("Undeclared: {} leads to {} ({}), which no file declares.",
                                      difference.at, difference.seen, paths);
      } else if (links.size() == 1 && has_nics(*leaf) && edges_[nic][*leaf] > 1) {
        // A switch without NICs would be a router behind the declared one, which is then an L2
        // bridge.
        difference.kind = Kind::miscabled;
        difference.declared = label(fabric_.to(links.front()));
        difference.text = fmt::format("Miscabled: {} leads to {} ({}), not to {} as declared.",
                                      difference.at, difference.seen, paths, difference.declared);
        removed_.insert(links.front() / 2);
      } else {
        continue;
      }
      added_.emplace_back(Port{nic}, Port{*leaf});
      differences_.push_back(std::move(difference));
    }
  }

  std::string label(const Port& port) const {
    return end_label(fabric_.node(port.node), port.name);
  }

  // ECMP gives a real cable roughly an even share of the paths through its ends. One with far fewer
  // comes from bad traceroutes.
  bool has_enough_paths(uint32_t from, uint32_t to, size_t count) {
    const auto even_share = [&](uint32_t index) {
      const NamedHop& hop = hops_[index];
      if (hop.node == kUnknown) return SIZE_MAX;
      return walks_through_[hop.node] / std::max<size_t>(fabric_.links_from(hop.node).size(), 2);
    };
    const size_t share = std::min(even_share(from), even_share(to));
    return share != SIZE_MAX && 4 * count >= share && (count > 1 || share <= 1);
  }

  // A name that the topology lacks is a new switch only where paths pass through it. At a path's
  // end it is another name for the NIC's declared switch, and an address may be any switch's.
  NodeId node_or_new(uint32_t index) {
    NamedHop& hop = hops_[index];
    if (hop.node == kUnknown) {
      hop.node = fabric_.add_node({.kind = Node::Kind::network_switch, .name = hop.name});
      walks_through_[hop.node] += hop.walks;
    }
    return hop.node;
  }

  void add_cables() {
    std::vector<bool> is_usable(hops_.size());
    std::set<std::string> short_names;
    for (const Node& node : fabric_.nodes()) {
      if (!node.is_nic()) short_names.insert(short_name(node.name));
    }
    for (size_t i = 0; i < hops_.size(); ++i) {
      const std::string& name = hops_[i].name;
      is_usable[i] = hops_[i].node != kUnknown ||
                     (!name.empty() && !canonical_ip(name) && !fabric_.find(name) &&
                      !short_names.contains(short_name(name)));
    }
    for (const Walk& walk : walks_) {
      for (const uint32_t end : {walk.hops.front(), walk.hops.back()}) {
        if (hops_[end].node == kUnknown) is_usable[end] = false;
      }
    }
    for (const auto& [step, count] : steps_) {
      const auto& [from, to, port] = step;
      if (!is_usable[from] || !is_usable[to] || !has_enough_paths(from, to, count)) continue;
      const NodeId a = node_or_new(from);
      const NodeId b = node_or_new(to);
      if (a != b) add_cable(Port{a}, Port{b, std::string(port)}, count);
    }
  }

  void add_cable(const Port& from, const Port& to, size_t count) {
    const std::vector<LinkId> links = links_between(from.node, to.node);
    const auto entry = fabric_.link_into(to.node, to.name);
    const bool is_elsewhere = entry && fabric_.from(*entry).node != from.node;
    if (!links.empty() && !is_elsewhere) {
      // The port's name can be set only on a single cable. With parallel cables it could be any of
      // them.
      if (!entry && links.size() == 1 && fabric_.to(links[0]).name.empty() && !to.name.empty()) {
        added_.emplace_back(from, to);
      }
      return;
    }
    Difference difference{Kind::undeclared, label(to), "", label(from)};
    const std::string paths = count_of(count, "traced path");
    if (is_elsewhere) {
      difference.kind = Kind::miscabled;
      difference.declared = label(fabric_.from(*entry));
      difference.text = fmt::format("Miscabled: {} leads to {} ({}), not to {} as declared.",
                                    difference.at, difference.seen, paths, difference.declared);
      removed_.insert(*entry / 2);
    } else {
      difference.text = fmt::format("Undeclared: {} leads to {} ({}), which no file declares.",
                                    difference.at, difference.seen, paths);
    }
    added_.emplace_back(from, to);
    if (reported_.insert(std::minmax(from.node, to.node)).second) {
      differences_.push_back(std::move(difference));
    }
  }

  Topology& fabric_;
  std::vector<NamedHop> hops_;
  std::vector<Walk> walks_;
  std::map<std::pair<NodeId, NodeId>, NodeId> beside_;
  std::set<std::string> declared_addresses_;
  std::map<Step, size_t> steps_;
  std::vector<Votes> edges_;  // by NIC: the switches that its paths start or end at
  std::map<NodeId, size_t> walks_through_;
  std::set<LinkId> removed_;  // cables
  std::vector<std::pair<Port, Port>> added_;
  std::set<std::pair<NodeId, NodeId>> reported_;
  std::vector<Difference> differences_;
};

}  // namespace

std::vector<Difference> reconcile(Topology& fabric, std::span<const Trace> traces) {
  return Reconciler(fabric, traces).reconcile();
}

}  // namespace graylink
