// The output of `iblinkinfo`, also with --line.
#include <cmath>

#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/subnet.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Kind = Subnet::Kind;

// A lane's nominal rate, from its signalling rate: 50 for 53.125 Gb/s.
float nominal(float lane_gbps) {
  return lane_gbps < 20 ? std::floor(lane_gbps * 2) / 2 : 25 * std::floor(lane_gbps / 25);
}

// "Switch: 0x0002c90300a1b2c3 leaf1:" or "CA: gpu1 mlx5_0:". Old releases omit the first colon.
std::optional<Subnet::Port> parse_node_line(std::string_view line) {
  Scanner scanner(line);
  Subnet::Port node{.kind = Kind::adapter};
  if (scanner.skip("Switch")) {
    scanner.skip(":");
    const auto guid = scanner.skip("0x") ? scanner.guid() : std::nullopt;
    if (!guid) return std::nullopt;
    node = {Kind::network_switch, *guid};
  } else if (!scanner.skip("CA:") && !scanner.skip("Router:")) {
    return std::nullopt;
  }
  std::string_view description = scanner.rest();
  if (description.ends_with(':')) description.remove_suffix(1);
  node.description = trim(Scanner(description).between('"', '"').value_or(description));
  return node;
}

// 7 1[  ], after the port's GUID and the node's description where those are given.
bool take_linkinfo_port(Scanner& scanner, Subnet::Port& port) {
  if (scanner.skip("0x")) port.guid = scanner.guid().value_or("");
  if (const auto description = scanner.between('"', '"')) {
    port = {.guid = port.guid, .description = std::string(trim(*description))};
  }
  const auto lid = scanner.whole();
  const auto number = scanner.whole();
  port.lid = lid.value_or(0);
  port.number = number.value_or(0);
  return lid && number && scanner.between('[', ']');
}

// From "4X 25.78125 Gbps Active/ LinkUp" and "( Could be 12X Could be 53.125 Gbps)".
void set_rates(Subnet::Link& link, Scanner state, Scanner remark) {
  constexpr float kMax = 1000;
  const float lanes = state.decimal().value_or(0);
  const float lane = state.skip("X") ? state.decimal().value_or(0) : 0;
  float most_lanes = lanes;
  float fastest = lane;
  while (remark.skip_past("Could be")) {
    const float value = remark.decimal().value_or(0);
    float& most = remark.skip("X") ? most_lanes : fastest;
    most = std::max(most, value);
  }
  if (most_lanes > kMax || fastest > kMax) return;
  link.rate_gbps = lanes * nominal(lane);
  link.possible_gbps = link.rate_gbps > 0 ? most_lanes * nominal(fastest) : 0;
}

bool read_link(std::string_view line, Subnet::Link link, Subnet& subnet) {
  Scanner scanner(line);
  if (!take_linkinfo_port(scanner, link.local) || link.local.guid.empty() || !scanner.skip("==(")) {
    return false;
  }
  const Scanner state = scanner;
  if (!scanner.skip_past("==>")) return false;
  if (!take_linkinfo_port(scanner, link.remote)) {
    // A port that is up may have a neighbour that did not answer.
    if (Scanner(state).skip_past("Down/")) subnet.down_ports.push_back(std::move(link.local));
    return contains(line, "\"\"") || Scanner(line).skip_past("not available");
  }
  const std::string_view rest = scanner.rest();
  const size_t last_quote = rest.rfind('"');
  if (!rest.starts_with('"') || last_quote == 0) return false;
  link.remote.description = trim(rest.substr(1, last_quote - 1));
  set_rates(link, state, Scanner(rest.substr(last_quote)));
  subnet.links.push_back(std::move(link));
  return true;
}

}  // namespace

bool is_iblinkinfo_line(std::string_view line) {
  return contains(line, "==(") && contains(line, ")==>");
}

Cabling read_iblinkinfo(const Document& document) {
  Subnet subnet;
  Subnet::Port node;
  document.for_each_line([&](std::string_view line, size_t number) {
    if (!contains(line, "==(")) {
      node = parse_node_line(line).value_or(node);
    } else if (!line.starts_with('#') && !read_link(line, {number, node}, subnet)) {
      document.refuse(number, quote(line) +
                                  " is not a whole link below its node; save iblinkinfo's output "
                                  "again, with --line if you filter it");
    }
  });
  return to_cabling(document, std::move(subnet));
}

}  // namespace graylink
