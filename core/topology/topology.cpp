#include "core/topology/topology.hpp"

#include <algorithm>

#include "core/topology/names.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// "p1s0f0" for both enp1s0f0np0 and rocep1s0f0, which systemd names after their place on the bus.
std::string bus_place(std::string_view name) {
  const std::string key = name_key(name.substr(name.find('/') + 1));
  if (key.starts_with("roce")) return key.substr(4);
  return key.starts_with("en") ? key.substr(2, key.find("np", 2) - 2) : "";
}

bool may_be_same(const Port& a, const Port& b) {
  const auto agree = [](const std::string& x, const std::string& y) {
    return x.empty() || y.empty() || name_key(x) == name_key(y);
  };
  return a.node == b.node && agree(a.name, b.name) && agree(a.address, b.address);
}

void fill_in(std::string& known, const std::string& told) {
  if (known.empty()) known = told;
}

}  // namespace

NodeId Topology::add_node(const Node& node) {
  const auto [entry, is_new] = by_name_.try_emplace(name_key(node.name), nodes_.size());
  const NodeId id = entry->second;
  if (is_new) {
    nodes_.push_back({.kind = node.kind, .name = node.name});
    links_from_.emplace_back();
  }
  Node& known = nodes_[id];
  if (known.kind != node.kind) {
    throw Error("{} is both a NIC and a switch; rename one of them", quote(node.name));
  }
  if (known.host.empty() && !node.host.empty()) by_short_host_[short_name(node.host)].push_back(id);
  fill_in(known.host, node.host);
  fill_in(known.guid, node.guid);
  if (node.is_nic() && !node.guid.empty()) by_guid_.try_emplace(node.guid, id);
  for (const std::string& address : node.addresses) index_address(id, address);
  return id;
}

void Topology::index_address(NodeId node, const std::string& address) {
  if (address.empty()) return;
  const std::string key = name_key(address);
  const auto [entry, is_new] = by_address_.try_emplace(key, node);
  if (!is_new && entry->second == node) return;
  if (!is_new) entry->second.reset();
  std::vector<std::string>& addresses = nodes_[node].addresses;
  if (is_new || std::ranges::find(addresses, key) == addresses.end()) addresses.push_back(key);
}

LinkId Topology::add_cable(const Port& a, const Port& b) {
  // A switch may have thousands of cables, so the search is from the end with fewer.
  const LinkId flip = links_from(b.node).size() < links_from(a.node).size() ? 1 : 0;
  const std::span<const LinkId> links = links_from(flip == 1 ? b.node : a.node);
  const auto known = std::ranges::find_if(links, [&](LinkId link) {
    return may_be_same(to(link ^ flip), b) && may_be_same(from(link ^ flip), a);
  });
  const LinkId link = known == links.end() ? link_count() : *known ^ flip;
  for (const auto& [id, port] : {std::pair{link, &a}, std::pair{reverse(link), &b}}) {
    if (id == link_count()) {
      ports_.push_back({.node = port->node});
      links_from_[port->node].push_back(id);
    }
    fill_in(ports_[id].name, port->name);
    fill_in(ports_[id].address, port->address);
    if (ports_[id].rate_gbps == 0) ports_[id].rate_gbps = port->rate_gbps;
    ports_[id].possible_gbps = std::max(ports_[id].possible_gbps, port->possible_gbps);
    index_address(port->node, port->address);
  }
  return link;
}

void Topology::merge(const Topology& other) {
  std::vector<NodeId> ids;
  ids.reserve(other.nodes_.size());
  for (const Node& node : other.nodes_) ids.push_back(add_node(node));
  const auto mapped = [&](Port port) {
    port.node = ids[port.node];
    return port;
  };
  for (LinkId link = 0; link < other.link_count(); link += 2) {
    add_cable(mapped(other.from(link)), mapped(other.to(link)));
  }
}

std::optional<NodeId> Topology::find(std::string_view name_or_address) const {
  const std::string key = name_key(name_or_address);
  if (const auto named = by_name_.find(key); named != by_name_.end()) return named->second;
  const auto addressed = by_address_.find(key);
  return addressed == by_address_.end() ? std::nullopt : addressed->second;
}

std::optional<NodeId> Topology::match(const NicIdentity& nic) const {
  if (const auto id = find(nic.ip); id && node(*id).is_nic()) return id;
  if (const auto known = by_guid_.find(nic.guid); known != by_guid_.end()) return known->second;
  return match_by_host(nic);
}

std::optional<NodeId> Topology::match_by_host(const NicIdentity& nic) const {
  const auto host = by_short_host_.find(short_name(nic.host));
  if (host == by_short_host_.end()) return std::nullopt;
  const std::string suffix = "/" + name_key(nic.device);
  for (const NodeId id : host->second) {
    if (name_key(node(id).name).ends_with(suffix)) return id;
  }
  const std::string place = bus_place(nic.device);
  for (const NodeId id : host->second) {
    if (!place.empty() && bus_place(node(id).name) == place) return id;
  }
  // A host's only NIC is this one, unless it is known by another address or GUID.
  const Node& only = node(host->second.front());
  const auto is_v6 = [](const std::string& ip) { return ip.find(':') != std::string::npos; };
  const bool other_address =
      !nic.ip.empty() && std::ranges::any_of(only.addresses, [&](const std::string& address) {
        return is_v6(address) == is_v6(nic.ip);
      });
  const bool other_guid = !nic.guid.empty() && !only.guid.empty();
  if (host->second.size() > 1 || other_address || other_guid) return std::nullopt;
  return host->second.front();
}

std::optional<LinkId> Topology::link_into(NodeId node, std::string_view port) const {
  if (port.empty()) return std::nullopt;
  const std::string key = name_key(port);
  std::optional<LinkId> found;
  for (const LinkId link : links_from(node)) {
    const Port& end = from(link);
    if (end.address != key && !equal_ignoring_case(end.name, key)) continue;
    if (found) return std::nullopt;  // a loopback address, which several ports answer from
    found = reverse(link);
  }
  return found;
}

}  // namespace graylink
