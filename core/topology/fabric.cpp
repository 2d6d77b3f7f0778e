#include "core/topology/fabric.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/topology/names.hpp"
#include "core/util/document.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// The topology with each node replaced by any number of others, which take over its cables.
template <class Replace, class Keep>
Topology rebuild(const Topology& old, Replace replace, const Keep& keep) {
  Topology fresh;
  std::vector<std::vector<NodeId>> ids(old.nodes().size());
  for (NodeId id = 0; id < ids.size(); ++id) {
    for (const Node& node : replace(id)) ids[id].push_back(fresh.add_node(node));
  }
  for (LinkId link = 0; link < old.link_count(); link += 2) {
    if (!keep(link)) continue;
    Port a = old.from(link);
    Port b = old.to(link);
    const std::vector<NodeId>& at_a = ids[a.node];
    const std::vector<NodeId>& at_b = ids[b.node];
    if (at_a.size() * at_b.size() > 1) a = b = {};  // they cannot all be on one port
    for (const NodeId from : at_a) {
      for (const NodeId to : at_b) {
        a.node = from;
        b.node = to;
        fresh.add_cable(a, b);
      }
    }
  }
  return fresh;
}

// eth0 is the management port only on a switch whose other ports are named otherwise.
bool is_management_port(const Topology& topology, LinkId link) {
  const Port& port = topology.from(link);
  if (port.name.empty() || topology.node(port.node).is_nic()) return false;
  const std::string scheme = PortKey(port.name).scheme;
  if (is_one_of(scheme, {"mgmt", "management", "mgmteth", "ma", "fxp", "me", "oob"})) return true;
  const std::span<const LinkId> links = topology.links_from(port.node);
  const auto name = [&](LinkId other) -> const std::string& { return topology.from(other).name; };
  return equal_ignoring_case(port.name, "eth0") &&
         std::ranges::any_of(links, [&](LinkId l) { return switchness_of_port(name(l)) > 0; });
}

}  // namespace

bool stands_for_host(const Topology& topology, NodeId nic) {
  const Node& node = topology.node(nic);
  const std::span<const LinkId> links = topology.links_from(nic);
  return node.is_nic() && node.name == node.host && node.addresses.empty() && node.guid.empty() &&
         !links.empty() && std::ranges::all_of(links, [&](LinkId link) {
           return topology.from(link).name.empty() &&
                  !topology.node(topology.to(link).node).is_nic();
         });
}

Topology with_nics(const Topology& declared, std::span<const NicRecord> nics) {
  std::set<std::string> introduced;
  std::set<NodeId> in_use;
  std::map<NodeId, std::vector<Node>>
      newcomers;                // by the only NIC that their host is declared with
  std::set<NodeId> identified;  // those that match() can place without help
  for (const auto& [name, identity] : nics) {
    if (!introduced.insert(name_key(name)).second) continue;
    if (!identity.ip.empty()) introduced.insert(name_key(identity.ip));
    auto known = declared.find(name);
    if (!known) known = declared.match({.ip = identity.ip, .guid = identity.guid});
    if (known) {
      in_use.insert(*known);
      continue;
    }
    const std::string host = identity.host.empty() ? name.substr(0, name.find('/')) : identity.host;
    auto only = declared.match({.host = host});
    if (!only) only = declared.find(host);
    if (!only || !declared.node(*only).is_nic()) continue;
    if (!identity.host.empty() || !contains(name, "/")) identified.insert(*only);
    newcomers[*only].push_back({.name = name,
                                .host = declared.node(*only).host,
                                .guid = identity.guid,
                                .addresses = {identity.ip}});
  }
  if (newcomers.empty()) return declared;

  const auto replace = [&](NodeId id) -> std::vector<Node> {
    Node node = declared.node(id);
    const auto found = newcomers.find(id);
    if (found == newcomers.end()) return {node};
    std::vector<Node>& others = found->second;
    if (stands_for_host(declared, id)) {
      if (in_use.contains(id)) others.push_back(node);
      return others;
    }
    if (others.size() == 1 && !in_use.contains(id) && !identified.contains(id) &&
        scheme_of_nic(others[0].name) != scheme_of_nic(node.name)) {
      node.name = others[0].name;
    }
    return {node};
  };
  return rebuild(declared, replace, [](LinkId) { return true; });
}

Topology data_network(const Topology& topology) {
  std::vector<bool> is_left_out(topology.link_count() / 2);
  std::set<NodeId> managers;
  for (LinkId link = 0; link < topology.link_count(); ++link) {
    const bool is_management = is_management_port(topology, link);
    if (is_management) managers.insert(topology.to(link).node);
    if (is_management || topology.from(link).node == topology.to(link).node) {
      is_left_out[link / 2] = true;
    }
  }
  if (std::ranges::count(is_left_out, true) == 0) return topology;

  // A switch that meets the others only at their management ports serves its hosts likewise.
  for (const NodeId manager : managers) {
    const std::span<const LinkId> links = topology.links_from(manager);
    const bool carries_data = std::ranges::any_of(links, [&](LinkId link) {
      const NodeId far = topology.to(link).node;
      return !is_left_out[link / 2] && !topology.node(far).is_nic() && !managers.contains(far);
    });
    if (carries_data || topology.node(manager).is_nic()) continue;
    for (const LinkId link : links) is_left_out[link / 2] = true;
  }
  const auto keep = [&](LinkId link) { return !is_left_out[link / 2]; };
  const auto replace = [&](NodeId id) {
    const std::span<const LinkId> links = topology.links_from(id);
    return std::vector(links.empty() || std::ranges::any_of(links, keep) ? 1 : 0,
                       topology.node(id));
  };
  return rebuild(topology, replace, keep);
}

Topology with_cables(const Topology& topology, const std::function<bool(LinkId)>& keep) {
  return rebuild(topology, [&](NodeId id) { return std::array{topology.node(id)}; }, keep);
}

std::optional<NodeId> find_nic(const Topology& fabric, const NicIdentity& nic) {
  const auto node = fabric.find(nic.default_name());
  if (node) return fabric.node(*node).is_nic() ? node : std::nullopt;
  // A port with no address could be taken for its host's only declared NIC.
  const auto match = fabric.match(nic);
  const bool is_guess = match && nic.ip.empty() && !fabric.node(*match).addresses.empty() &&
                        (nic.guid.empty() || fabric.node(*match).guid != nic.guid);
  return is_guess ? std::nullopt : match;
}

}  // namespace graylink
