// ibdiagnet2.net_dump: for each switch a line, and then a table with a row for each port.
#include <algorithm>
#include <map>

#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/subnet.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

class NetDump {
 public:
  explicit NetDump(const Document& document) : document_(document) {}

  Cabling read() && {
    document_.for_each_line([&](std::string_view line, size_t number) {
      if (is_net_dump_line(line)) {
        take_switch(line);
      } else if (line.starts_with('#') && contains(line, "IB#")) {
        titles_ = cells_of(line, SIZE_MAX);
      } else if (!titles_.empty() && contains(line, ":") && !line.starts_with('#')) {
        take_port(cells_of(line, titles_.size()), number);
      }
    });
    // A far end is known by the label on its front panel, which on NDR is not its number.
    for (size_t i = 0; i < subnet_.links.size(); ++i) {
      Subnet::Port& far = subnet_.links[i].remote;
      if (const auto known = numbers_.find({far.guid, labels_[i]}); known != numbers_.end())
        far.number = known->second;
    }
    return to_cabling(document_, std::move(subnet_));
  }

 private:
  using Cells = std::vector<std::string_view>;

  // The last holds a description, which may have colons.
  static Cells cells_of(std::string_view line, size_t most) {
    Cells cells;
    while (contains(line, ":") && cells.size() + 1 < std::min<size_t>(most, 64))
      cells.push_back(trim(take_until(line, ":")));
    cells.push_back(trim(line));
    return cells;
  }

  // "MF0;spine1:MQM8700/U1", Mellanox, 0x0c42a10300000100, LID 1
  void take_switch(std::string_view line) {
    Scanner scanner(line);
    switch_ = {.kind = Subnet::Kind::network_switch,
               .description = std::string(scanner.between('"', '"').value_or(""))};
    if (scanner.skip_past("0x")) switch_.guid = scanner.guid().value_or("");
    if (scanner.skip_past("LID")) switch_.lid = scanner.whole().value_or(0);
  }

  void take_port(const Cells& cells, size_t line) {
    const auto cell = [&](std::string_view title) {
      const size_t column = std::ranges::find(titles_, title) - titles_.begin();
      return column < std::min(titles_.size(), cells.size()) ? cells[column] : std::string_view();
    };
    const auto number = Scanner(cell("IB#")).whole();
    if (!number) return;
    Subnet::Link link{.line = line, .local = switch_};
    link.local.number = numbers_[{switch_.guid, std::string(cell("#"))}] = *number;
    link.remote = {.guid = Scanner(cell("Neighbor Guid")).guid().value_or(""),
                   .lid = Scanner(cell("NLID")).whole().value_or(0),
                   .number = Scanner(cell("N#")).whole().value_or(1),
                   .description = std::string(
                       Scanner(cell("Neighbor Description")).between('"', '"').value_or(""))};
    if (link.remote.guid.empty()) {
      if (equal_ignoring_case(cell("Sta"), "DOWN"))
        subnet_.down_ports.push_back(std::move(link.local));
      return;
    }
    const float gbps =
        Scanner(cell("LWA")).decimal().value_or(0) * Scanner(cell("LSA")).decimal().value_or(0);
    link.rate_gbps = gbps > 0 && gbps < 1e5F ? gbps : 0;
    subnet_.links.push_back(std::move(link));
    labels_.emplace_back(cell("N#"));
  }

  const Document& document_;
  Subnet subnet_;
  std::vector<std::string> labels_;                                  // of each link's far end
  std::map<std::pair<std::string, std::string>, unsigned> numbers_;  // by GUID and label
  Subnet::Port switch_;
  Cells titles_;
};

}  // namespace

bool is_net_dump_line(std::string_view line) {
  Scanner scanner(line);
  return scanner.between('"', '"') && scanner.skip(",") && scanner.skip_past(", 0x") &&
         scanner.guid() && scanner.skip(",") && scanner.skip("LID");
}

Cabling read_net_dump(const Document& document) {
  return NetDump(document).read();
}

}  // namespace graylink
