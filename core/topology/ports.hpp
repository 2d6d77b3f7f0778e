#pragma once

#include <algorithm>

#include "core/topology/names.hpp"
#include "core/topology/topology.hpp"

namespace graylink {

// The link that enters a node by this port, which may be spelled as Eth1/1 is for Ethernet1/1.
inline std::optional<LinkId> link_into(const Topology& fabric, NodeId node, std::string_view port) {
  if (const auto exact = fabric.link_into(node, port); exact || port.empty()) return exact;
  const PortKey key(port);
  const auto is_it = [&](LinkId link) { return PortKey(fabric.from(link).name) == key; };
  const std::span<const LinkId> links = fabric.links_from(node);
  if (key.empty() || std::ranges::count_if(links, is_it) != 1) return std::nullopt;
  return reverse(*std::ranges::find_if(links, is_it));
}

}  // namespace graylink
