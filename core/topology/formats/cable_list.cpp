// A table with one cable a row, as a spreadsheet, NetBox or an installer's cut sheet gives it.
#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "core/topology/formats/builder.hpp"
#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/rate.hpp"
#include "core/topology/names.hpp"
#include "core/util/csv.hpp"

namespace graylink {
namespace {

constexpr std::string_view kDelimiters = ",;\t| ";
constexpr size_t kMaxHeaderBytes = 8192;

// A formula that failed leaves #REF! or the like in its cell.
bool is_sheet_error(std::string_view text) {
  return is_one_of(lower(take_until(text, kDelimiters)),
                   {"#n/a", "#ref!", "#div/0!", "#value!", "#name?", "#num!", "#null!"});
}

bool is_comment(std::string_view line) {
  return line.starts_with('#') && !is_sheet_error(line);
}

// What a column's heading says, such as "Source Port", "b_ip" or "switchName".
struct Heading {
  enum class Field { other, device, port, address, role, rate };

  Field field = Field::other;
  char side = 0;     // 'a' or 'b'
  std::string noun;  // "switch" in "switch port"
  bool says_name = false;
  bool says_nic = false;
};

char side_of(std::string_view word) {
  if (is_one_of(word, {"a", "1", "src", "source", "from", "local", "left", "start", "near"})) {
    return 'a';
  }
  return is_one_of(word, {"b", "z", "2", "dst", "dest", "destination", "target", "to", "remote",
                          "peer", "neighbor", "neighbour", "right", "far"})
             ? 'b'
             : 0;
}

// Splits a heading into known words. Returns none if it contains an unknown word.
std::vector<std::string_view> heading_words(std::string_view cell) {
  // Where one word is a prefix of another, the longer comes first.
  constexpr std::string_view kWords =
      "termination destination neighbour interface bandwidth neighbor hostname endpoint address "
      "adapter source target remote device switch server system number local right start spine "
      "speed iface name node host port intf dest from left near peer side role type rate gbps "
      "mbps kbps leaf link addr src dst far end nic hca tor dev if ip to no a b z 1 2";
  std::vector<std::string_view> found;
  for (const std::string& run : words_of(cell)) {
    for (std::string_view rest = run; !rest.empty();) {
      std::string_view word;
      for (std::string_view words = kWords; word.empty() || !rest.starts_with(word);) {
        if (words.empty()) return {};
        word = take_until(words, " ");
      }
      found.push_back(word);
      rest.remove_prefix(word.size());
    }
  }
  return found;
}

Heading parse_heading(std::string_view cell) {
  using enum Heading::Field;
  Heading heading;
  const std::vector<std::string_view> words = heading_words(cell.substr(0, cell.find('(')));
  const auto has = [&](std::initializer_list<std::string_view> wanted) {
    return std::ranges::any_of(words, [&](std::string_view w) { return is_one_of(w, wanted); });
  };
  for (const std::string_view word : words) {
    if (side_of(word) != 0) heading.side = side_of(word);
    if (is_one_of(word, {"device", "node", "host", "hostname", "switch", "server", "system", "leaf",
                         "spine", "tor", "dev"})) {
      heading.noun = word;
    }
  }
  if (heading.side == 0 && has({"end"})) heading.side = 'b';  // StartDevice and EndDevice
  heading.says_nic = has({"nic", "hca", "adapter"});
  heading.says_name = has({"name"}) && heading.noun.empty();
  if (has({"speed", "rate", "bandwidth", "gbps", "mbps", "kbps"})) {
    heading.field = rate;
  } else if (has({"role", "type"})) {
    heading.field = has({"port", "interface", "termination", "link"}) ? other : role;
  } else if (has({"ip", "address", "addr"})) {
    heading.field = address;
  } else if (has({"port", "interface", "iface", "intf", "if", "nic", "hca", "adapter",
                  "termination"})) {
    heading.field = port;
  } else if ((heading.side != 0 || !heading.noun.empty()) && !has({"number", "no", "link"})) {
    heading.field = device;
  }
  return heading;
}

// Which columns hold what.
struct Layout {
  struct Side {
    Heading heading;  // the device's
    std::map<Heading::Field, size_t> columns;
  };

  char delimiter = ',';
  std::array<Side, 2> sides;
  std::optional<size_t> rate;
  bool has_nic_column = false;     // which is the host's, so that a plain "port" is the switch's
  bool has_loose_address = false;  // one column of addresses, whose heading names no end
  std::optional<size_t> nic_side;  // the one whose ports are headed "NIC"
  std::string rate_unit;           // as in "Speed (Mbps)"; empty if the heading has none
};

// "Host IP" goes with "Hostname", "Leaf Port" with "Switch", and whatever is a NIC's with the host.
std::optional<size_t> side_by_role(const Layout& layout, const Heading& heading) {
  const int first_sign = switchness_of_name(layout.sides[0].heading.noun);
  const int second_sign = switchness_of_name(layout.sides[1].heading.noun);
  if (first_sign == second_sign) {
    return heading.says_nic && heading.field == Heading::Field::address ? layout.nic_side
                                                                        : std::nullopt;
  }
  const size_t host = first_sign < second_sign ? 0 : 1;
  if (const int sign = switchness_of_name(heading.noun)) return sign < 0 ? host : 1 - host;
  if (heading.says_nic) return host;
  if (heading.field == Heading::Field::port && layout.has_nic_column) return 1 - host;
  return std::nullopt;
}

// The side that a column belongs to: the one that it names, else that of the device before it.
Layout::Side& side_for(Layout& layout, const Heading& heading, size_t column) {
  auto& [first, second] = layout.sides;
  if (heading.side != 0 && first.heading.side != second.heading.side) {
    const bool is_first = first.heading.side == heading.side ||
                          (first.heading.side == 0 && second.heading.side != heading.side);
    return is_first ? first : second;
  }
  if (!heading.noun.empty() && first.heading.noun != second.heading.noun) {
    if (heading.noun == first.heading.noun) return first;
    if (heading.noun == second.heading.noun) return second;
  }
  if (const std::optional<size_t> side = side_by_role(layout, heading))
    return layout.sides.at(*side);
  const bool first_is_served = heading.noun.empty() && first.columns.contains(heading.field);
  const bool follows_second = column > second.columns[Heading::Field::device];
  const bool side_by_side =
      first.columns[Heading::Field::device] + 1 == second.columns[Heading::Field::device];
  // In "host,switch,port" the port is the switch's, and in "a,b,port,port" there is one for each.
  if (side_by_side && !first_is_served && first.heading.noun == second.heading.noun) return first;
  return follows_second ? second : first;
}

std::optional<Layout> layout_of(const CsvRow& header) {
  using enum Heading::Field;
  std::vector<Heading> headings(header.size());
  std::ranges::transform(header, headings.begin(), parse_heading);
  Layout layout;
  layout.has_nic_column = std::ranges::any_of(
      headings, [](const Heading& it) { return it.says_nic && it.field == port; });
  layout.has_loose_address = std::ranges::count(headings, address, &Heading::field) == 1 &&
                             std::ranges::any_of(headings, [](const Heading& it) {
                               return it.field == address && it.side == 0 && it.noun.empty();
                             });
  size_t devices = 0;
  for (size_t column = 0; column < headings.size(); ++column) {
    Heading& heading = headings[column];
    if (heading.field != device) continue;
    const bool repeats = heading.side != 0 && heading.side == layout.sides[0].heading.side;
    if (devices == 2 || repeats) {
      heading.field = heading.says_name ? port : other;  // NetBox's side_a_name
    } else {
      layout.sides.at(devices++) = {heading, {{device, column}}};
    }
  }
  if (devices < 2) return std::nullopt;
  for (size_t column = 0; column < headings.size(); ++column) {
    const Heading& heading = headings[column];
    if (heading.field == rate) {
      if (layout.rate) continue;
      layout.rate = column;
      layout.rate_unit = rate_unit_in(header[column]);
    } else if (heading.field != other && heading.field != device) {
      Layout::Side& side = side_for(layout, heading, column);
      side.columns.try_emplace(heading.field, column);
      if (heading.says_nic && heading.field == port) layout.nic_side = &side - layout.sides.data();
    }
  }
  return layout;
}

std::optional<Layout> parse_header(std::string_view line) {
  if (line.size() > kMaxHeaderBytes) return std::nullopt;
  for (const char delimiter : kDelimiters) {
    std::string_view rest = line;
    const CsvRow row = take_row(rest, delimiter).value_or(CsvRow{});
    // A space-separated line is a header only if every word is a known heading. Otherwise it is a
    // title.
    if (delimiter == ' ' && (row.size() < 4 || std::ranges::any_of(row, [](const std::string& c) {
                               return parse_heading(c).field == Heading::Field::other;
                             }))) {
      break;
    }
    std::optional<Layout> layout = layout_of(row);
    // "host1,switch1" is a cable and not a header, and "host1,host2" may be either.
    const auto is_numbered = [&](const Layout::Side& side) {
      return row[side.columns.at(Heading::Field::device)].ends_with('1');
    };
    if (!layout || std::ranges::all_of(layout->sides, is_numbered)) continue;
    layout->delimiter = delimiter;
    return layout;
  }
  return std::nullopt;
}

// With no header, every row is "device,port,device,port", or every row is two ends.
std::optional<Layout> bare_layout(const Document& document) {
  using enum Heading::Field;
  for (const char delimiter : kDelimiters.substr(0, 3)) {
    size_t width = 0;
    bool fits = true;
    document.for_each_line([&](std::string_view line, size_t) {
      if (!fits || line.empty() || line.starts_with('#')) return;
      const CsvRow row = take_row(line, delimiter).value_or(CsvRow{});
      if (width == 0) width = row.size();
      fits =
          row.size() == width && (width == 2 || width == 4) &&
          std::ranges::none_of(row,
                               [](const std::string& cell) {
                                 return cell.empty() ||
                                        cell.find_first_of(" {}=") != std::string::npos;
                               }) &&
          std::ranges::any_of(row, [](const std::string& c) { return words_of(c).size() > 1; }) &&
          !Scanner(row[width / 2]).decimal() && !Scanner(row[0]).decimal();
    });
    if (!fits || width == 0) continue;
    Layout layout{delimiter};
    for (size_t i = 0; i < 2; ++i) {
      layout.sides.at(i).columns[device] = i * width / 2;
      if (width == 4) layout.sides.at(i).columns[port] = 2 * i + 1;
    }
    return layout;
  }
  return std::nullopt;
}

class ListReader {
 public:
  explicit ListReader(const Document& document)
      : document_(document), builder_(document, Cabling::Basis::declared) {}

  Cabling read() && {
    std::string_view text = document_.text;
    std::optional<Layout> layout;
    for (; !layout && !text.empty(); ++line_) layout = parse_header(take_until(text, "\n"));
    if (!layout) {
      layout = bare_layout(document_);
      text = document_.text;
      line_ = 1;
    }
    if (!layout) document_.refuse(0, "there is no header; start with a,a_port,b,b_port");
    layout_ = std::move(*layout);
    while (!text.empty()) {
      const std::string_view before = text;
      if (std::string_view line = text; is_comment(trim(take_until(line, "\n")))) {
        text = line;
      } else if (const auto row = take_row(text, layout_.delimiter)) {
        read_row(*row);
      } else {
        document_.refuse(line_, "a quotation mark is never closed; close it or remove it");
      }
      line_ += std::ranges::count(before.substr(0, before.size() - text.size()), '\n');
    }
    if (!one_ended_.empty()) {
      builder_.cabling.remarks.push_back(
          fmt::format("{}: left out {} with only one end (line {}).", document_.name,
                      count_of(one_ended_.size(), "row"), list_some(one_ended_, 3)));
    }
    return std::move(builder_.cabling);
  }

 private:
  static std::string_view cell(const CsvRow& row, const Layout::Side& side, Heading::Field field) {
    const auto column = side.columns.find(field);
    return cell(row, column == side.columns.end() ? row.size() : column->second);
  }

  static std::string_view cell(const CsvRow& row, size_t column) {
    if (column >= row.size()) return {};
    const std::string& text = row[column];
    const bool is_blank = text.find_first_not_of("-:") == std::string::npos ||
                          is_one_of(lower(text), {"n/a", "na", "null", "none"}) ||
                          is_sheet_error(text);
    return is_blank ? std::string_view() : text;
  }

  void read_row(const CsvRow& row) {
    using enum Heading::Field;
    const auto& [a, b] = layout_.sides;
    const std::string_view first = cell(row, a, device);
    const std::string_view second = cell(row, b, device);
    if (first.empty() != second.empty() && row.size() > 1) {
      one_ended_.push_back(std::to_string(line_));
    } else if (row.size() == 1 && row[0].find_first_of(",;\t") != std::string::npos) {
      document_.refuse(line_, "the row has another delimiter than the header; use one throughout");
    }
    if (first.empty() || second.empty()) return;
    const auto repeats = [](std::string_view text, const Layout::Side& side) {
      return side.heading.field == device && parse_heading(text).field == device &&
             text.find_first_of("0123456789") == std::string_view::npos &&
             parse_heading(text).noun == side.heading.noun &&
             parse_heading(text).side == side.heading.side;
    };
    if (repeats(first, a) && repeats(second, b)) return;  // the header of a second sheet
    Cabling::Cable cable{read_end(row, a, b), read_end(row, b, a), read_rate(row)};
    // An address column that names neither end holds the host's address.
    if (layout_.has_loose_address && switchness(cable.a) != switchness(cable.b)) {
      const bool a_is_host = switchness(cable.a) < switchness(cable.b);
      if ((a_is_host ? cable.a : cable.b).address.empty())
        std::swap(cable.a.address, cable.b.address);
    }
    builder_.cable(line_, std::move(cable));
  }

  int switchness(const Cabling::End& end) const {
    const Cabling::Device& device = builder_.cabling.devices[end.device];
    return std::clamp(device.switchness + switchness_of_name(device.name), -1, 1);
  }

  // A cell with no number and no name of a speed, such as "auto", says nothing. Full-width digits
  // begin with the byte EF.
  float read_rate(const CsvRow& row) const {
    const std::string_view text = cell(row, layout_.rate.value_or(row.size()));
    const float gbps = parse_rate(text, layout_.rate_unit);
    const auto may_be_digit = [](unsigned char c) { return (c >= '1' && c <= '9') || c == 0xEF; };
    if (gbps == 0 && std::ranges::any_of(text, may_be_digit)) {
      document_.refuse(
          line_, quote(text) + " is not clear as a speed; write it as 400G, 2.5G, 4x100G or NDR");
    }
    return gbps;
  }

  Cabling::End read_end(const CsvRow& row, const Layout::Side& side, const Layout::Side& far) {
    using enum Heading::Field;
    std::string_view name = cell(row, side, device);
    std::string_view port_name = cell(row, side, port);
    int switchness = switchness_of_name(cell(row, side, role)) * 2;
    // "host" and "switch" show which side is the switch. "host_a" and "host_b" do not.
    if (switchness == 0 && !far.heading.noun.empty() && side.heading.noun != far.heading.noun) {
      switchness = switchness_of_name(side.heading.noun);
    }
    std::string_view nic;
    if (port_name.empty() && std::ranges::count(name, ':') == 1) {
      port_name = name;
      name = take_until(port_name, ":");
    }
    if (contains(name, "/") && switchness + switchness_of_name(name) <= 0) {
      nic = name;
      name = name.substr(0, name.find('/'));
      switchness = -Cabling::kLikely;
    }
    if (port_name.ends_with(".0") && Scanner(port_name).whole()) port_name.remove_suffix(2);

    Cabling::End end{builder_.device(line_, name, switchness), std::string(trim(port_name))};
    std::string_view prefix = cell(row, side, address);
    end.address = canonical_ip(take_until(prefix, "/")).value_or("");
    if (!nic.empty()) {
      end.nic = builder_.cabling.nics.size();
      builder_.cabling.nics.push_back({end.device, document_.checked_name(line_, nic)});
    }
    return end;
  }

  const Document& document_;
  CablingBuilder builder_;
  Layout layout_;
  size_t line_ = 1;
  std::vector<std::string> one_ended_;
};

}  // namespace

bool is_cable_list_header(std::string_view line) {
  return parse_header(line).has_value();
}

bool is_bare_cable_list(const Document& document) {
  return bare_layout(document).has_value();
}

Cabling read_cable_list(const Document& document) {
  return ListReader(document).read();
}

}  // namespace graylink
