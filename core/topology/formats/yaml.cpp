#include "core/topology/formats/yaml.hpp"

#include <array>
#include <sstream>

#include "core/util/text.hpp"

namespace graylink {
namespace {

// The limit on lookup steps, in addition to ten for each byte of the file.
constexpr size_t kMaxWalk = 100'000;

constexpr auto kKeys = std::to_array<std::string_view>({"name", "prefix", "mgmt", "topology"});

// yaml-cpp takes about a hundred times a file's size in memory.
constexpr YamlFormat kFormat{
    .most_mib = 16, .keys = kKeys, .remedy = "indent with spaces, and evenly"};

YAML::Node parse_yaml(const Document& document) {
  std::stringbuf text(document.text);
  LineReader lines(text, document.name);
  return read_yaml(lines, kFormat);
}

}  // namespace

Yaml::Yaml(const Document& document) : document_(document), root_(parse_yaml(document)) {}

void Yaml::spend(const YAML::Node& node, size_t cost) {
  spent_ += cost;
  if (spent_ > kMaxWalk + 10 * document_.text.size()) {
    document_.refuse(line_of(node), "the aliases expand too far; write the file without them");
  }
}

YAML::Node Yaml::child(const YAML::Node& map, std::string_view key) {
  std::vector<YAML::Node> maps{map};
  for (size_t next = 0; next < maps.size(); ++next) {
    const YAML::Node current = maps[next];
    if (!current.IsMap()) continue;
    for (const auto& entry : current) {
      spend(map, 1);
      if (equal_ignoring_case(entry.first.Scalar(), key)) return entry.second;
      if (entry.first.Scalar() != "<<") continue;
      if (entry.second.IsMap()) maps.push_back(entry.second);
      if (!entry.second.IsSequence()) continue;
      spend(map, entry.second.size());
      for (const YAML::Node& merged : entry.second) maps.push_back(merged);
    }
  }
  return {};
}

std::string Yaml::text(const YAML::Node& node) {
  spend(node, 1 + node.Scalar().size() / 16);
  return node.Scalar();
}

}  // namespace graylink
