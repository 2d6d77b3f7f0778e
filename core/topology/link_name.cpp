#include "core/topology/link_name.hpp"

#include <absl/strings/ascii.h>

#include "core/util/text.hpp"

namespace graylink {

std::string host_of(const Node& nic) {
  return nic.host.empty() ? nic.name.substr(0, nic.name.find('/')) : nic.host;
}

bool same_host(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return equal_ignoring_case(a, b.substr(0, a.size())) &&
         (a.size() == b.size() || (b[a.size()] == '.' && !canonical_ip(b)));
}

bool names_end(std::string_view name, const CableEnd& end, const Topology& fabric) {
  if (equal_ignoring_case(name, end.node) || equal_ignoring_case(name, end.label())) return true;
  const std::optional<NodeId> id = fabric.find(end.node);
  if (!id) return false;
  const Node& node = fabric.node(*id);
  return same_host(name, node.is_nic() ? host_of(node) : node.name) || fabric.find(name) == id;
}

std::optional<LinkName> LinkName::parse(std::string_view text) {
  const size_t comma = text.find(',');
  if (comma == std::string_view::npos) return std::nullopt;
  LinkName name{std::string(text.substr(0, comma)), std::string(text.substr(comma + 1))};
  absl::StripAsciiWhitespace(&name.a);
  absl::StripAsciiWhitespace(&name.b);
  if (name.a.empty() || name.b.empty()) return std::nullopt;
  return name;
}

bool LinkName::names(const CableEnd& one, const CableEnd& other, const Topology& fabric) const {
  return (names_end(a, one, fabric) && names_end(b, other, fabric)) ||
         (names_end(b, one, fabric) && names_end(a, other, fabric));
}

std::vector<LinkId> LinkName::cables_in(const Topology& fabric) const {
  const auto end_at = [&](const Port& port) {
    return CableEnd{fabric.node(port.node).name, port.name};
  };
  const std::optional<NodeId> with_port = fabric.find(a.substr(0, a.find(':')));
  std::vector<LinkId> cables;
  for (NodeId node = 0; node < fabric.nodes().size(); ++node) {
    if (node != with_port && !names_end(a, {fabric.node(node).name}, fabric)) continue;
    for (const LinkId link : fabric.links_from(node)) {
      if (names_end(a, end_at(fabric.from(link)), fabric) &&
          names_end(b, end_at(fabric.to(link)), fabric))
        cables.push_back(link & ~1U);
    }
  }
  return cables;
}

}  // namespace graylink
