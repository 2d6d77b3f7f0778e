#include <fmt/core.h>

#include "core/topology/formats/dot.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out + '"';
}

// " [a="1" b="2"]", without the empty ones.
std::string attributes(std::initializer_list<std::pair<std::string_view, std::string>> pairs) {
  std::string out;
  for (const auto& [key, value] : pairs) {
    if (!value.empty())
      out += fmt::format("{}{}={}", out.empty() ? " [" : " ", key, in_quotes(value));
  }
  return out.empty() ? out : out + "]";
}

}  // namespace

std::string to_dot(const Topology& topology) {
  std::string out = "graph fabric {\n";
  for (const Node& node : topology.nodes()) {
    std::string addresses;
    for (const std::string& address : node.addresses) {
      addresses += (addresses.empty() ? "" : " ") + address;
    }
    out += fmt::format("  {}{}\n", in_quotes(node.name),
                       attributes({{"function", node.is_nic() ? "nic" : "switch"},
                                   {"host", node.host},
                                   {"guid", node.guid},
                                   {"addresses", addresses},
                                   {"shape", node.is_nic() ? "" : "box"}}));
  }
  const auto end = [&](const Port& port) {
    return in_quotes(topology.node(port.node).name) +
           (port.name.empty() ? "" : ":" + in_quotes(port.name));
  };
  const auto rate = [](float gbps) { return gbps > 0 ? fmt::format("{}", gbps) : ""; };
  for (LinkId link = 0; link < topology.link_count(); link += 2) {
    const Port& a = topology.from(link);
    const Port& b = topology.to(link);
    const bool slow = a.rate_gbps > 0 && a.rate_gbps < a.possible_gbps;
    out += fmt::format("  {} -- {}{}\n", end(a), end(b),
                       attributes({{"a_ip", a.address},
                                   {"b_ip", b.address},
                                   {"rate_gbps", rate(a.rate_gbps)},
                                   {"possible_gbps", rate(a.possible_gbps)},
                                   {"color", slow ? "red" : ""}}));
  }
  return out + "}\n";
}

}  // namespace graylink
