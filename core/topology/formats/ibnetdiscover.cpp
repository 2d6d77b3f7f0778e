// The output of `ibnetdiscover`, also with --grouping, --full or --ports.
#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/rate.hpp"
#include "core/topology/formats/subnet.hpp"
#include "core/topology/names.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Kind = Subnet::Kind;

// From the first quotation mark to the last, since a description may hold one.
std::string description_in(std::string_view comment) {
  const size_t first = comment.find('"');
  const size_t last = comment.rfind('"');
  return first == last ? "" : std::string(comment.substr(first + 1, last - first - 1));
}

// "S-0002c90300a1b2c3".
std::optional<Subnet::Port> take_node(Scanner& scanner) {
  const auto id = scanner.between('"', '"');
  if (!id) return std::nullopt;
  Scanner inside(*id);
  const bool is_switch = inside.skip("S-");
  if (!is_switch && !inside.skip("H-") && !inside.skip("R-")) return std::nullopt;
  const auto guid = inside.guid();
  if (!guid) return std::nullopt;
  return Subnet::Port{is_switch ? Kind::network_switch : Kind::adapter, *guid};
}

// [3], then perhaps [ext 3], then perhaps an adapter's (port GUID).
bool take_port(Scanner& scanner, Subnet::Port& port) {
  const auto number = Scanner(scanner.between('[', ']').value_or("")).whole();
  port.number = number.value_or(0);
  scanner.between('[', ']');
  const auto guid = Scanner(scanner.between('(', ')').value_or("")).guid();
  if (guid && port.kind == Kind::adapter) port.guid = *guid;
  return number.has_value();
}

// Switch 36 "S-0002c90300a1b2c3" # "leaf1" base port 0 lid 3 lmc 0
std::optional<Subnet::Port> parse_node_header(std::string_view line) {
  Scanner scanner(line);
  if (!is_one_of(lower(scanner.word()), {"switch", "ca", "hca", "rt"}) || !scanner.whole()) {
    return std::nullopt;
  }
  std::optional<Subnet::Port> node = take_node(scanner);
  if (node) node->description = description_in(scanner.rest());
  return node;
}

// Up to EDR, no adapter or cable is built with one lane, so 1x is a degraded 4x link.
void set_rate(Subnet::Link& link, std::string_view width_and_speed) {
  link.rate_gbps = parse_rate(width_and_speed);
  if (Scanner(width_and_speed).skip("1x") && link.rate_gbps <= 25) {
    link.possible_gbps = 4 * link.rate_gbps;
  }
}

// [1] "H-0002c90300a1b2c4"[1](2c90300a1b2c5) # "gpu1 mlx5_0" lid 7 4xHDR
std::optional<Subnet::Link> parse_link(std::string_view line, const Subnet::Port& node) {
  Scanner scanner(line);
  Subnet::Link link{.local = node};
  if (!take_port(scanner, link.local)) return std::nullopt;
  std::optional<Subnet::Port> remote = take_node(scanner);
  if (!remote || !take_port(scanner, *remote)) return std::nullopt;
  link.remote = std::move(*remote);
  link.remote.description = description_in(scanner.rest());
  Scanner tail(line.substr(line.rfind('"') + 1));
  if (const auto lid = tail.skip("lid") ? tail.whole() : std::nullopt) {
    link.remote.lid = *lid;
    set_rate(link, tail.word());
  }
  return link;
}

// SW 12 3 0x0002c90300a1b2c3
std::optional<Subnet::Port> take_listed_port(Scanner& scanner) {
  const std::string kind = lower(scanner.word());
  if (!is_one_of(kind, {"sw", "ca", "rt"})) return std::nullopt;
  const auto lid = scanner.whole();
  const auto number = scanner.whole();
  const auto guid = scanner.skip("0x") ? scanner.guid() : std::nullopt;
  if (!lid || !number || !guid) return std::nullopt;
  return Subnet::Port{kind == "sw" ? Kind::network_switch : Kind::adapter, *guid, *lid, *number};
}

// What follows that: 4x EDR - CA 7 1 0x0002c90300a1b2c5 ( 'leaf1' - 'gpu1 mlx5_0' )
bool read_listed_link(Scanner scanner, Subnet::Link link, Subnet& subnet) {
  std::string rate(scanner.word());
  rate += scanner.word();
  set_rate(link, rate);
  if (!scanner.skip("-")) {
    const auto description = scanner.between('\'', '\'');
    link.local.description = description.value_or("");
    subnet.down_ports.push_back(std::move(link.local));
    return description.has_value();
  }
  std::optional<Subnet::Port> remote = take_listed_port(scanner);
  const std::string_view names = scanner.skip("(") && scanner.skip("'") ? scanner.rest() : "";
  constexpr std::string_view kBetween = "' - '";
  const size_t middle = names.find(kBetween);
  if (!remote || middle == std::string_view::npos || !names.ends_with(')')) return false;
  link.local.description = names.substr(0, middle);
  link.remote = std::move(*remote);
  const std::string_view second = names.substr(middle + kBetween.size());
  link.remote.description = second.substr(0, second.rfind('\''));
  subnet.links.push_back(std::move(link));
  return true;
}

}  // namespace

bool is_ibnetdiscover_line(std::string_view line) {
  Scanner scanner(line);
  return parse_node_header(line) || take_listed_port(scanner);
}

Cabling read_ibnetdiscover(const Document& document) {
  Subnet subnet;
  std::optional<Subnet::Port> node;
  size_t timeouts = 0;
  document.for_each_line([&](std::string_view line, size_t number) {
    bool understood = true;
    Scanner scanner(line);
    if (auto heading = parse_node_header(line)) {
      node = std::move(heading);
    } else if (auto listed = take_listed_port(scanner)) {
      understood = read_listed_link(scanner, {number, std::move(*listed)}, subnet);
    } else if (Scanner start(line); start.skip("[") && start.whole() && start.skip("]")) {
      std::optional<Subnet::Link> link = node ? parse_link(line, *node) : std::nullopt;
      understood = link.has_value();
      if (link) subnet.links.emplace_back(std::move(*link)).line = number;
      subnet.lists_every_link = true;
    } else if (start.skip("vendid=")) {
      node.reset();
    } else if (contains(line, "bad status") || contains(line, "ibwarn")) {
      ++timeouts;
    }
    if (!understood) {
      document.refuse(number, quote(line) +
                                  " is not a whole link below its node; save ibnetdiscover's "
                                  "output again, without wrapping its lines");
    }
  });
  if (timeouts > 0) subnet.lists_every_link = false;
  Cabling cabling = to_cabling(document, std::move(subnet));
  if (timeouts > 0) {
    cabling.remarks.push_back(document.name + " holds " + count_of(timeouts, "error") +
                              " from ibnetdiscover, so part of the fabric may be missing from it.");
  }
  return cabling;
}

}  // namespace graylink
