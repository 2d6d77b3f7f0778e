#include <charconv>
#include <set>

#include "core/topology/formats/formats.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// 0x0005 001 : (Channel Adapter portguid 0x0000000000100003: 'gpu2 mlx5_0')
// With -n it ends after the port. Only the first table to name a LID keeps whose it is.
bool take_entry(std::string_view line, ForwardingTable& table, std::set<unsigned>& named) {
  Scanner scanner(line);
  const std::string_view digits = scanner.word().substr(2);
  unsigned lid = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), lid, 16);
  const std::string_view port_digits = Scanner(scanner.rest()).word();
  const std::optional<unsigned> port = scanner.whole();
  if (error != std::errc() || end != digits.end() || lid >= ForwardingTable::kMaxLids || !port ||
      *port > ForwardingTable::kNoPort || port_digits.size() < 3) {
    return false;
  }
  if (lid >= table.ports.size()) table.ports.resize(lid + 1, ForwardingTable::kNoPort);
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

std::vector<ForwardingTable> read_forwarding_tables(const Document& document) {
  std::vector<ForwardingTable> tables;
  std::set<unsigned> named;
  bool is_unicast = false;
  document.for_each_line([&](std::string_view line, size_t number) {
    bool understood = true;
    if (Scanner scanner(line); is_forwarding_line(line)) {
      if (tables.size() == ForwardingTable::kMaxTables) {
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

}  // namespace graylink
