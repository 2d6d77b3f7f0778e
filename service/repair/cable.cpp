#include "service/repair/cable.hpp"

#include <algorithm>

#include "core/util/text.hpp"

namespace graylink::service {

Cable Cable::of(const Topology& fabric, LinkId link) {
  const Port& from = fabric.from(link);
  const Port& to = fabric.to(link);
  const auto is_parallel = [&](LinkId other) { return fabric.to(other).node == to.node; };
  Cable cable{{fabric.node(from.node).name, from.name},
              {fabric.node(to.node).name, to.name},
              std::ranges::count_if(fabric.links_from(from.node), is_parallel) > 1};
  if (natural_less(cable.b.node, cable.a.node)) std::swap(cable.a, cable.b);
  return cable;
}

std::optional<Cable> Cable::of(const Topology& fabric, const Finding& finding) {
  const Suspect& suspect = finding.suspect;
  if (!suspect.is_fabric_link() || !finding.names_one_cable()) return std::nullopt;
  // One that has closed may have the ids of another fabric.
  const Cable named{{suspect.from, suspect.from_port}, {suspect.to, suspect.to_port}, true};
  const std::optional<LinkId> link = named.link_in(fabric);
  return link ? of(fabric, *link) : Cable{named.a, named.b};
}

std::optional<Cable> Cable::at(const Topology& fabric, const CableEnd& end) {
  const std::optional<NodeId> node = fabric.find(end.node);
  if (!node) return std::nullopt;
  const std::span<const LinkId> links = fabric.links_from(*node);
  if (fabric.node(*node).is_nic() && links.size() == 1) return of(fabric, links.front());
  const std::optional<LinkId> link = fabric.link_into(*node, end.port);
  return link ? std::optional(of(fabric, *link)) : std::nullopt;
}

std::string Cable::key() const {
  const auto key_of = [&](const CableEnd& end) {
    return name_key(is_in_bundle ? end.label() : end.node);
  };
  const std::string one = key_of(a);
  const std::string other = key_of(b);
  return std::min(one, other) + ',' + std::max(one, other);
}

std::optional<LinkId> Cable::link_in(const Topology& fabric) const {
  const std::optional<NodeId> from = fabric.find(a.node);
  const std::optional<NodeId> to = fabric.find(b.node);
  if (!from || !to) return std::nullopt;
  for (const LinkId link : fabric.links_from(*from)) {
    const bool has_ports = fabric.from(link).name == a.port && fabric.to(link).name == b.port;
    if (fabric.to(link).node == to && (has_ports || !is_in_bundle)) return link;
  }
  return std::nullopt;
}

}  // namespace graylink::service
