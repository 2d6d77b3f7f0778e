#include "core/util/yaml_file.hpp"

#include <algorithm>

#include <yaml-cpp/depthguard.h>

#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/markup.hpp"

namespace graylink {
namespace {

bool is_lower_case_word(std::string_view word) {
  return !word.empty() &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

// The key of `KEY:` or `KEY: VALUE`; empty for any other line.
std::string_view key_in(std::string_view line) {
  const size_t colon = line.find(':');
  const std::string_view key = trim(line.substr(0, colon));
  const bool is_entry = colon != std::string_view::npos && is_lower_case_word(lower(key)) &&
                        trim(line.substr(colon + 1, 1)).empty();
  return is_entry ? key : "";
}

// What may be a mistyped setting is data, so that it is refused and not lost.
bool starts_the_data(std::string_view line, const YamlFormat& format) {
  if (line.find_first_of("{\"'&") == 0 || line.starts_with("- ") || line.starts_with("<<:"))
    return true;
  const std::string_view key = key_in(line);
  const std::string_view word = line.substr(0, line.find_first_of(" \t=:"));
  if (format.keys.empty()) {
    const bool is_prompt = line.substr(word.size()).starts_with(":~");
    return !key.empty() || (is_lower_case_word(word) && !is_prompt);
  }
  if (std::ranges::count(format.keys, lower(trim(line.substr(0, line.find(':'))))) > 0) return true;
  return !key.empty() && (is_lower_case_word(key) || line.ends_with(':') || contains(line, ": &"));
}

bool is_trailer(std::string_view line) {
  return !line.starts_with(' ') && !line.starts_with("- ") && key_in(line).empty() &&
         is_paste_trailer(trim(line));
}

// What a paste puts around the data is left blank, to keep the numbers of the lines.
std::string read_text(LineReader& lines, const YamlFormat& format) {
  std::string text;
  bool started = false;
  size_t bytes = 0;
  while (const auto raw = lines.next_with_blanks()) {
    bytes += raw->size() + 1;
    if (bytes > format.most_mib << 20) {
      throw Error("{}: it is longer than {} MiB; check that this is the right file", lines.name(),
                  format.most_mib);
    }
    const size_t quoted = std::min(raw->find_first_of("'\""), raw->size());
    const std::string line = without_markup(raw->substr(0, quoted)).append(raw->substr(quoted));
    if (!started && starts_the_data(trim(line), format)) {
      started = true;
      text.assign(lines.line_number() - 1, '\n');
    }
    if (!trim(line).empty() && !is_trailer(line)) text += line;
    text += '\n';
  }
  return text;
}

// An alias costs its few bytes in the file, and all of its anchor whenever it is read.
class AliasCheck {
 public:
  AliasCheck(const std::string& name, size_t file_bytes)
      : name_(name), steps_left_(100'000 + 10 * file_bytes) {}

  // NOLINTNEXTLINE(misc-no-recursion): it stops at kMaxDepth
  void walk(const YAML::Node& node, int depth = 0) {
    constexpr int kMaxDepth = 64;
    const size_t steps = 1 + node.Scalar().size() / 16;
    if (depth > kMaxDepth || steps > steps_left_) {
      throw Error("{}:{}: {}; write the file without aliases", name_, line_of(node),
                  depth > kMaxDepth ? "this is nested too deeply" : "the aliases expand too far");
    }
    steps_left_ -= steps;
    for (const auto& item : node) {
      if (node.IsMap()) walk(item.first, depth + 1);
      walk(node.IsMap() ? item.second : static_cast<const YAML::Node&>(item), depth + 1);
    }
  }

 private:
  const std::string& name_;
  size_t steps_left_;
};

}  // namespace

YAML::Node read_yaml(LineReader& lines, const YamlFormat& format) {
  const std::string text = read_text(lines, format);
  try {
    YAML::Node root = YAML::Load(text);
    if (contains(text, "*")) AliasCheck(lines.name(), text.size()).walk(root);
    return root;
  } catch (const YAML::Exception& error) {
    // In search of a closing bracket, the scanner runs on past the last line.
    const auto last_line =
        std::ranges::count(std::string_view(text).substr(0, text.find_last_not_of('\n')), '\n');
    // After a colon, the message quotes the file.
    const bool is_deep = dynamic_cast<const YAML::DeepRecursion*>(&error) != nullptr;
    throw Error("{}:{}: bad YAML ({}); {}", lines.name(),
                std::min<ptrdiff_t>(error.mark.line, last_line) + 1,
                is_deep ? "it nests too deeply" : error.msg.substr(0, error.msg.find(':')),
                contains(text, "{{") ? "render the template first" : format.remedy);
  }
}

size_t line_of(const YAML::Node& node) {
  return std::max(node.Mark().line, 0) + 1;
}

}  // namespace graylink
