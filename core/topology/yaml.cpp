#include "core/topology/yaml.hpp"

#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>

#include "core/text.hpp"

namespace graylink {
namespace {

// yaml-cpp takes about a hundred times a file's size in memory.
constexpr size_t kMaxYamlBytes = size_t{16} << 20;

// In steps, beyond ten for each byte of the file.
constexpr size_t kMaxWalk = 100'000;

bool starts_the_data(std::string_view line) {
  if (line.starts_with('{') || line.starts_with("- ") || contains(line, ": &")) return true;
  return (line.ends_with(':') && !contains(line, " ")) ||
         is_one_of(lower(take_until(line, ":")), {"name", "prefix", "mgmt", "topology"});
}

// The text with what a paste puts around it blank: a title above, and a prompt below.
std::string yaml_text(const Document& document) {
  std::string text;
  bool started = false;
  for (std::string_view rest = document.text; !rest.empty();) {
    const std::string_view line = take_until(rest, "\n");
    const std::string_view content = trim(line);
    started = started || starts_the_data(content);
    const bool is_trailer = !line.starts_with(' ') && is_paste_trailer(content);
    if (started && !is_trailer && !content.empty()) text += line;
    text += '\n';
  }
  return text;
}

YAML::Node parse(const Document& document) {
  if (document.text.size() > kMaxYamlBytes) {
    document.refuse(0, fmt::format("the YAML is larger than {} MiB; give a cable list instead",
                                   kMaxYamlBytes >> 20));
  }
  try {
    return YAML::Load(yaml_text(document));
  } catch (const YAML::DeepRecursion& error) {
    document.refuse(error.mark.line + 1, "the YAML nests too deeply; check the file");
  } catch (const YAML::Exception& error) {
    document.refuse(error.mark.line + 1,
                    fmt::format("bad YAML ({}); {}", error.msg,
                                contains(document.text, "{{") ? "render the template first"
                                                              : "indent with spaces, and evenly"));
  }
}

}  // namespace

Yaml::Yaml(const Document& document) : document_(document), root_(parse(document)) {}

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
