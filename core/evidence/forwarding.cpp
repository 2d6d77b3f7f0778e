#include "core/evidence/forwarding.hpp"

#include <charconv>
#include <set>

#include "core/records/record_json.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using drift::Routes;

// 0x0005 001 : (Channel Adapter portguid 0x0000000000100003: 'gpu2 mlx5_0')
// With -n it ends after the port. Only the first table to name a LID keeps whose it is.
bool take_entry(std::string_view line, Routes& table, std::set<unsigned>& named) {
  Scanner scanner(line);
  const std::string_view digits = scanner.word().substr(2);
  unsigned lid = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), lid, 16);
  const std::string_view port_digits = Scanner(scanner.rest()).word();
  const std::optional<unsigned> port = scanner.whole();
  if (error != std::errc() || end != digits.end() || lid >= Routes::kMaxLids || !port ||
      *port > Routes::kNoPort || port_digits.size() < 3) {
    return false;
  }
  if (lid >= table.ports.size()) table.ports.resize(lid + 1, Routes::kNoPort);
  table.ports[lid] = static_cast<uint8_t>(*port);
  if (named.contains(lid) || !scanner.skip_past("portguid")) return true;
  const auto guid = scanner.guid();
  if (!guid) return false;
  named.insert(lid);
  table.lids[static_cast<uint16_t>(lid)] = *guid;
  return true;
}

}  // namespace

bool is_forwarding_line(std::string_view line) {
  return Scanner(line).skip("Unicast lids [");
}

std::vector<Routes> read_forwarding_tables(const Document& document) {
  std::vector<Routes> tables;
  std::set<unsigned> named;
  bool is_unicast = false;
  document.for_each_line([&](std::string_view line, size_t number) {
    bool understood = true;
    if (Scanner scanner(line); is_forwarding_line(line)) {
      if (tables.size() == DriftLog::kMaxTables) {
        document.refuse(number, "there are more than 16,384 tables; give those of one subnet");
      }
      const auto guid = scanner.skip_past(" guid ") ? scanner.guid() : std::nullopt;
      tables.emplace_back().guid = guid.value_or("");
      understood = is_unicast = guid.has_value();
    } else if (scanner.skip("Multicast mlids")) {
      is_unicast = false;
    } else if (is_unicast && scanner.skip("0x")) {
      understood = take_entry(line, tables.back(), named);
    }
    if (!understood) {
      document.refuse(number, quote(line) +
                                  " is not a whole line of a forwarding table; save the output of "
                                  "dump_fts again, without wrapping its lines");
    }
  });
  return tables;
}

Forwarding::Forwarding(const DriftLog& log, const Topology& fabric) : log_(log), fabric_(fabric) {
  for (LinkId link = 0; link < fabric.link_count() && !log.tables().empty(); ++link) {
    const Port& port = fabric.from(link);
    if (const auto number = Scanner(port.name).whole()) exits_[{port.node, *number}] = link;
  }
}

std::optional<Route> Forwarding::route(NodeId src, NodeId dst) const {
  if (!covers(dst) || src == dst || fabric_.links_from(src).size() != 1) return std::nullopt;
  const uint16_t lid = log_.lids().at(fabric_.node(dst).guid);
  Route route{fabric_.links_from(src).front()};
  while (route.size() <= kMaxPathHops) {
    const NodeId here = fabric_.to(route.back()).node;
    if (here == dst) return route;
    const auto table = log_.tables().find(fabric_.node(here).guid);
    if (table == log_.tables().end() || lid >= table->second.size()) break;
    const auto exit = exits_.find({here, table->second[lid]});
    if (exit == exits_.end()) break;
    route.push_back(exit->second);
  }
  return std::nullopt;
}

}  // namespace graylink
