#include "core/topology/discovery.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/util/text.hpp"

namespace graylink {
namespace {

using HopId = uint32_t;

constexpr size_t kMinHopsBefore = 2;

// Groups the addresses that hops answered from into switches, by two rules:
//  1. A NIC has one cable, so the first hop from it and the last hop to it are one switch.
//  2. A port has one cable, so all the hops that come just before its address are one switch.
// Rule 2 is false for an address that is not a port's: a loopback, or the port that the reply left
// by. Such an address gives itself away by following two hops that are known to be different.
class Aliases {
 public:
  explicit Aliases(std::span<const Trace> traces) {
    for (const Trace& trace : traces) read(trace);
    parent_.resize(hops_.size());
    std::iota(parent_.begin(), parent_.end(), 0);
    for (const auto& [nic, hops] : beside_nic_) {
      join_if_plausible(hops);
      for (const HopId id : hops) {
        if (hops_[id].has_alias) hops_[id].aliases.insert(hops.begin(), hops.end());
      }
    }
    // A hop is only trusted to be a port once its switch has shown a second address.
    for (bool joined = true; joined;) {
      joined = false;
      for (HopId id = 0; id < hops_.size(); ++id) {
        if (is_port(id)) joined = join_if_plausible(hops_[id].before) || joined;
      }
    }
  }

  struct Switch {
    std::string name;
    std::vector<std::string> addresses;
  };

  // The switches, each named after its gateway address if it has one, else its lowest.
  std::vector<Switch> switches() {
    std::vector<HopId> order(hops_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](HopId a, HopId b) {
      if (hops_[a].is_gateway != hops_[b].is_gateway) return hops_[a].is_gateway;
      return natural_less(hops_[a].name, hops_[b].name);
    });
    std::vector<Switch> found;
    std::map<HopId, size_t> index;
    for (const HopId id : order) {
      const auto [entry, is_new] = index.try_emplace(root(id), found.size());
      if (is_new) found.push_back({.name = hops_[id].name});
      if (hops_[id].is_address) found[entry->second].addresses.push_back(hops_[id].name);
    }
    return found;
  }

  // Whether this address belongs to the one port by which packets entered its switch.
  bool names_a_port(const std::string& name) {
    const HopId id = ids_.at(name_key(name));
    const std::set<HopId>& before = hops_[id].before;
    return hops_[id].is_address && hops_[id].has_alias &&
           (hops_[id].is_gateway ? before.empty() && hops_[id].nics.size() == 1
                                 : std::ranges::all_of(before, [&](HopId other) {
                                     return root(other) == root(*before.begin());
                                   }));
  }

 private:
  struct SeenHop {
    std::string name;
    bool is_address = false;
    bool is_gateway = false;
    bool has_alias = false;
    std::set<NodeId> nics;     // that it was the first hop from
    std::set<HopId> before;    // the hops seen just before it
    std::set<HopId> distinct;  // the hops seen on one path with it
    std::set<HopId> aliases;   // the hops seen beside the same NIC
  };

  void read(const Trace& trace) {
    std::vector<std::optional<HopId>> path;
    for (const Hop& hop : *trace.path) {
      path.push_back(hop.name.empty() ? std::nullopt : std::optional(intern(hop.name)));
    }
    for (size_t i = 0; i < path.size(); ++i) {
      const std::optional<HopId> id = path[i];
      if (!id) continue;
      SeenHop& hop = hops_[*id];
      if (i == 0) {
        hop.is_gateway = true;
        hop.nics.insert(trace.src);
        beside_nic_[trace.src].insert(*id);
      } else if (const std::optional<HopId> previous = path[i - 1]) {
        hop.before.insert(*previous);
      }
      if (i + 1 == path.size()) beside_nic_[trace.dst].insert(*id);
      for (const std::optional<HopId>& other : path) {
        if (other && other != id) hop.distinct.insert(*other);
      }
    }
  }

  HopId intern(const std::string& name) {
    const auto [entry, is_new] = ids_.try_emplace(name_key(name), hops_.size());
    if (is_new) {
      const auto address = canonical_ip(entry->first);
      hops_.push_back({.name = address.value_or(name), .is_address = address.has_value()});
    }
    return entry->second;
  }

  HopId root(HopId id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }

  bool is_port(HopId id) {
    const SeenHop& hop = hops_[id];
    if (!hop.has_alias || hop.is_gateway) return false;
    if (has_separate_ports(id)) return true;
    // Two hops that follow one switch are two of its ECMP choices, and so not one switch. After a
    // silent hop, that cannot be ruled out.
    std::map<HopId, HopId> reached_from;
    for (const HopId previous : hop.before) {
      if (hops_[previous].before.empty() && !hops_[previous].is_gateway) return false;
      for (const HopId earlier : hops_[previous].before) {
        const HopId first = reached_from.try_emplace(root(earlier), previous).first->second;
        if (root(first) != root(previous)) return false;
      }
    }
    return true;
  }

  // Whether the switch has another address that only other hops come before, each seen often enough
  // for that to be no chance. Then hops that follow one switch are its parallel cables.
  bool has_separate_ports(HopId id) {
    const auto is_well_seen = [&](HopId other) {
      return !hops_[other].is_gateway && hops_[other].before.size() >= kMinHopsBefore;
    };
    const auto precedes_it = [&](HopId previous) { return hops_[id].before.contains(previous); };
    return is_well_seen(id) && std::ranges::any_of(hops_[id].aliases, [&](HopId other) {
             return is_well_seen(other) && std::ranges::none_of(hops_[other].before, precedes_it);
           });
  }

  // Makes these addresses one switch, unless a path went through two of them.
  bool join_if_plausible(const std::set<HopId>& group) {
    const auto objects = [&](HopId id) {
      return !hops_[id].is_address || std::ranges::any_of(group, [&](HopId other) {
        return hops_[id].distinct.contains(other);
      });
    };
    if (group.size() < 2 || std::ranges::any_of(group, objects)) return false;
    bool joined = false;
    for (const HopId id : group) {
      hops_[id].has_alias = true;
      const HopId into = root(*group.begin());
      joined = std::exchange(parent_[root(id)], into) != into || joined;
    }
    return joined;
  }

  std::map<std::string, HopId> ids_;
  std::vector<SeenHop> hops_;
  std::vector<HopId> parent_;
  std::map<NodeId, std::set<HopId>> beside_nic_;
};

}  // namespace

void discover(std::span<const Trace> traces, Topology& fabric) {
  Aliases aliases(traces);
  for (const Aliases::Switch& found : aliases.switches()) {
    if (fabric.find(found.name)) continue;
    fabric.add_node(
        {.kind = Node::Kind::network_switch, .name = found.name, .addresses = found.addresses});
  }

  const auto entry_port = [&](const Hop& hop) -> std::optional<Port> {
    const auto node = fabric.find(hop.name);
    if (!node || fabric.node(*node).is_nic()) return std::nullopt;
    if (!aliases.names_a_port(hop.name)) return Port{*node, hop.port};
    return Port{*node, hop.port.empty() ? name_key(hop.name) : hop.port, name_key(hop.name)};
  };
  for (const Trace& trace : traces) {
    if (trace.path->empty()) continue;
    std::optional<NodeId> previous = trace.src;
    const auto step_to = [&](const std::optional<Port>& port) {
      if (previous && port && *previous != port->node) fabric.add_cable({*previous}, *port);
      previous = port ? std::optional(port->node) : std::nullopt;
    };
    for (const Hop& hop : *trace.path) step_to(entry_port(hop));
    step_to(Port{trace.dst});
  }
}

bool join_untraced(const std::set<NicPair>& pairs, Topology& fabric) {
  std::map<NodeId, std::set<NodeId>> partners;
  for (const auto& [a, b] : pairs) {
    if (a == b) continue;
    partners[a].insert(b);
    partners[b].insert(a);
  }
  bool unmapped = false;
  for (const auto& [nic, others] : partners) {
    NodeId far_end = *others.begin();
    if (others.size() > 1 || partners.at(far_end).size() > 1) {
      far_end = fabric.add_node(
          {.kind = Node::Kind::network_switch, .name = std::string(kUnmappedNetwork)});
      unmapped = true;
    }
    fabric.add_cable({nic}, {far_end});
  }
  return unmapped;
}

}  // namespace graylink
