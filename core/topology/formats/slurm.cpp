// Slurm's topology.conf, topology.yaml and `scontrol show topology`, for the tree and block
// plugins.
#include <algorithm>
#include <charconv>

#include "core/topology/formats/builder.hpp"
#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/yaml.hpp"
#include "core/util/error.hpp"

namespace graylink {
namespace {

// The numbers in one pair of brackets, such as [01-04,7], each as wide as its range's first.
std::vector<std::string> expand_ranges(std::string_view ranges) {
  const auto number = [&](std::string_view digits) {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end() || digits.size() > 18) {
      throw Error("{} is not a number; write ranges as [01-08,12]", quote(digits));
    }
    return value;
  };
  std::vector<std::string> numbers;
  do {
    const std::string_view range = take_until(ranges, ",");
    const size_t dash = range.find('-');
    const std::string_view from = trim(range.substr(0, dash));
    const uint64_t first = number(from);
    const uint64_t last =
        dash == std::string_view::npos ? first : number(trim(range.substr(dash + 1)));
    if (last < first) throw Error("the range {} runs backwards; turn it round", quote(range));
    if (numbers.size() + last - first >= kMaxDevices) {
      throw Error("the range {} makes more than {} names; check it for a typing error",
                  quote(range), format_count(kMaxDevices));
    }
    for (uint64_t n = first; n <= last; ++n) {
      numbers.push_back(fmt::format("{:0{}}", n, from.size()));
    }
  } while (!ranges.empty());
  return numbers;
}

// Takes one pattern, such as rack[1-2]-gpu[01-08], from a host list, and gives its names.
std::vector<std::string> take_pattern(std::string_view& list) {
  const std::string_view whole = list;
  std::vector<std::string> names{""};
  while (!list.empty() && list.front() != ',' && list.front() != ' ') {
    std::vector<std::string> endings;
    if (Scanner scanner(list); const auto ranges = scanner.between('[', ']')) {
      endings = expand_ranges(*ranges);
      list.remove_prefix(ranges->size() + 2);
    } else {
      endings.emplace_back(list.substr(0, list.find_first_of("[], ")));
      if (endings[0].empty()) throw Error("{} has an unmatched bracket; mend it", quote(whole));
      list.remove_prefix(endings[0].size());
    }
    if (names.size() * endings.size() > kMaxDevices ||
        names.back().size() + endings.back().size() > kMaxNameBytes) {
      throw Error("{} makes more than {} names, or one of over {} bytes; check it", quote(whole),
                  format_count(kMaxDevices), kMaxNameBytes);
    }
    std::vector<std::string> longer;
    longer.reserve(names.size() * endings.size());
    for (const std::string& name : names) {
      for (const std::string& ending : endings) longer.push_back(name + ending);
    }
    names = std::move(longer);
  }
  return names;
}

// One line, with its continuations.
struct Entry {
  size_t line = 0;
  std::string name;
  bool is_block = false;
  bool is_above_leaves = false;
  std::string nodes;
  std::string switches;
};

// A value ends at a blank, unless that is inside quotes or brackets or follows a comma.
std::string_view take_value(std::string_view& text) {
  if (Scanner scanner(text); const auto quoted = scanner.between('"', '"')) {
    text = scanner.rest();
    return *quoted;
  }
  const auto starts_a_setting = [&](size_t at) {
    std::string_view rest = trim(text.substr(at));
    return contains(take_until(rest, " \t"), "=");
  };
  if (starts_a_setting(0)) return {};
  text = trim(text);
  size_t length = 0;
  for (bool in_brackets = false; length < text.size(); ++length) {
    const char c = text[length];
    if (c == '[' || c == ']') in_brackets = c == '[';
    if ((c != ' ' && c != '\t') || in_brackets) continue;
    if (text[length - 1] != ',' || starts_a_setting(length)) break;
  }
  const std::string_view value = text.substr(0, length);
  text.remove_prefix(length);
  return value;
}

Entry parse_entry(std::string_view text) {
  Entry entry;
  while (!trim(text).empty()) {
    const std::string_view spelled = trim(take_until(text, "="));
    const std::string key = lower(spelled);
    if (key.find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos) {
      throw Error("{} is not a setting; write KEY=VALUE, with commas between names",
                  quote(spelled));
    }
    std::string_view value = take_value(text);
    if (value == "(null)") value = {};
    if (key == "switchname" || key == "blockname") {
      entry.name = value;
      entry.is_block = key == "blockname";
    } else if (key == "nodes") {
      entry.nodes = value;
    } else if (key == "switches") {
      entry.switches = value;
    } else if (key == "level") {
      entry.is_above_leaves = value != "0";
    } else if (!is_one_of(key, {"linkspeed", "blockindex", "blocksize"}) &&
               (key.starts_with("node") || key.starts_with("switch"))) {
      throw Error("{} is not a setting; write Nodes= or Switches=", quote(spelled));
    }
  }
  return entry;
}

// topology.yaml lists several topologies. Prefer a tree, which says most about cables, and then the
// default one.
std::vector<Entry> yaml_entries(const Document& document) {
  Yaml yaml(document);
  if (!yaml.root().IsSequence()) document.refuse(0, "give a list of topologies");
  std::vector<Entry> entries;
  int best = -1;
  for (const YAML::Node& topology : yaml.root()) {
    const bool is_tree = yaml.child(topology, "tree").IsMap();
    const char* kind = is_tree ? "tree" : "block";
    const YAML::Node list = yaml.child(yaml.child(topology, kind), is_tree ? "switches" : "blocks");
    const int rank =
        (is_tree ? 2 : 0) + (lower(yaml.text_at(topology, "cluster_default")) == "true" ? 1 : 0);
    if (!list.IsSequence() || rank <= best) continue;
    best = rank;
    entries.clear();
    for (const YAML::Node& item : list) {
      entries.push_back({.line = line_of(item),
                         .name = yaml.text_at(item, is_tree ? "switch" : "block"),
                         .is_block = !is_tree,
                         .nodes = yaml.text_at(item, "nodes"),
                         .switches = yaml.text_at(item, "children")});
    }
  }
  return entries;
}

class SlurmReader {
 public:
  explicit SlurmReader(const Document& document)
      : document_(document), builder_(document, Cabling::Basis::hierarchy) {}

  Cabling read_text() && { return build(read_entries()); }
  Cabling read_yaml() && { return build(yaml_entries(document_)); }

 private:
  Cabling build(std::vector<Entry> entries) {
    // A line that lists both switches and nodes repeats the nodes of those switches.
    std::ranges::stable_partition(entries, [](const Entry& e) { return e.switches.empty(); });
    for (const Entry& entry : entries) {
      const Cabling::Index self = builder_.device(entry.line, entry.name, Cabling::kStated);
      if (entry.is_block) builder_.cabling.blocks.push_back(self);
      attach(entry, entry.switches, Cabling::kStated, self);
      if (!entry.is_above_leaves || entry.switches.empty()) {
        attach(entry, entry.nodes, -Cabling::kStated, self);
      }
    }
    return std::move(builder_.cabling);
  }

  std::vector<Entry> read_entries() {
    std::vector<Entry> entries;
    std::string joined;
    size_t first_line = 0;
    const auto finish = [&] {
      if (is_slurm_line(joined)) {
        entries.push_back(at_line(first_line, [&] { return parse_entry(joined); }));
        entries.back().line = first_line;
      } else if (Scanner scanner(joined); scanner.skip("include ")) {
        builder_.cabling.remarks.push_back(
            fmt::format("{}:{} includes {}, which is read only if it is named too.", document_.name,
                        first_line, quote(scanner.rest())));
      } else if (scanner.skip("nodes=") || scanner.skip("switches=") ||
                 (scanner.skip("switch") && contains(scanner.word(), "="))) {
        document_.refuse(first_line, "the line names no switch; start it with SwitchName=");
      }
      joined.clear();
    };
    document_.for_each_line([&](std::string_view line, size_t number) {
      line = trim(line.substr(0, line.find('#')));
      if (joined.empty()) first_line = number;
      joined += line;
      if (line.ends_with('\\')) {
        joined.pop_back();
      } else {
        finish();
      }
    });
    finish();
    return entries;
  }

  void attach(const Entry& entry, std::string_view list, int role, Cabling::Index parent) {
    const bool may_repeat = role < 0 && !entry.switches.empty();
    while (!list.empty()) {
      if (list.front() == ',' || list.front() == ' ') {
        list.remove_prefix(1);
        continue;
      }
      for (const std::string& name : at_line(entry.line, [&] { return take_pattern(list); })) {
        const size_t known = builder_.cabling.devices.size();
        const Cabling::Index child = builder_.device(entry.line, name, role);
        if (child == parent) {
          document_.refuse(entry.line, quote(name) + " lists itself; take it out of Switches=");
        }
        if (!may_repeat || child == known) builder_.cable(entry.line, {{child}, {parent}});
        if (++names_ > kMaxCables) {
          document_.refuse(entry.line, fmt::format("the lists hold more than {} names; check them",
                                                   format_count(kMaxCables)));
        }
      }
    }
  }

  template <class Parse>
  std::invoke_result_t<Parse> at_line(size_t line, Parse parse) const {
    try {
      return parse();
    } catch (const Error& error) {
      document_.refuse(line, error.what());
    }
  }

  const Document& document_;
  CablingBuilder builder_;
  size_t names_ = 0;
};

}  // namespace

bool is_slurm_line(std::string_view line) {
  Scanner scanner(line);
  return (scanner.skip("SwitchName") || scanner.skip("BlockName")) && scanner.skip("=");
}

Cabling read_slurm(const Document& document) {
  return SlurmReader(document).read_text();
}

bool is_slurm_yaml_line(std::string_view line) {
  Scanner scanner(line);
  return scanner.skip("- ") && (scanner.skip("topology:") || scanner.skip("cluster_default:"));
}

Cabling read_slurm_yaml(const Document& document) {
  return SlurmReader(document).read_yaml();
}

}  // namespace graylink
