#include "core/topology/formats/dot_extent.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMaxDepth = 16;
constexpr size_t kMaxAttributes = 256;  // cgraph gives each node and edge room for all of them

bool is_of_a_name(char c) {
  return absl::ascii_isalnum(c) || c == '_' || (c & 0x80) != 0;
}

// The length of the string, comment, name or sign that starts the text; kNowhere if it never ends.
size_t token_length(std::string_view text) {
  if (text.starts_with("/*"))
    return text.find("*/", 2) == kNowhere ? kNowhere : text.find("*/", 2) + 2;
  if (text.starts_with("//") || text.starts_with('#'))
    return std::min(text.find('\n'), text.size());
  if (text.starts_with("--") || text.starts_with("->")) return 2;
  if (text.starts_with('"')) {
    for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
      if (text[at] == '"') return at + 1;
    }
    return kNowhere;
  }
  if (text.starts_with('<')) {
    for (size_t at = 1, open = 1; at < text.size(); ++at) {
      open += static_cast<size_t>(text[at] == '<') - static_cast<size_t>(text[at] == '>');
      if (open == 0) return at + 1;
    }
    return kNowhere;
  }
  return std::max<size_t>(std::ranges::find_if_not(text, is_of_a_name) - text.begin(), 1);
}

// Computes an upper bound on a graph's edges. `{a b} -- {c d}` and `a,b -- c,d` are four each, so a
// small file can expand to billions.
class EdgeCounter {
 public:
  void take(std::string_view token) {
    const char first = token.front();
    const std::string_view before = std::exchange(previous_, token);
    if (token == "=") attributes_.insert(before);
    if (token == "[" || token == "]") in_attributes_ = token == "[";
    if (in_attributes_) return;
    if (token == "--" || token == "->") {
      groups_.back().joint = Joint::edge;
    } else if (token == "," || token == "." || token == "-") {  // the last two may split a number
      if (groups_.back().joint == Joint::none) groups_.back().joint = Joint::list;
    } else if (token == "{") {
      groups_.push_back({.is_named = std::exchange(is_named_, false)});
    } else if (token == "}" && groups_.size() > 1) {
      // A named subgraph also holds the nodes that it was given before.
      const size_t nodes = groups_.back().is_named ? mentions_ : groups_.back().nodes;
      groups_.pop_back();
      add(std::min(nodes, mentions_));
    } else if (equal_ignoring_case(before, "subgraph")) {
      is_named_ = true;
    } else if ((is_of_a_name(first) || first == '"' || first == '<') && before != ":" &&
               before != "+" && !equal_ignoring_case(token, "subgraph")) {
      ++mentions_;
      add(1);
    }
  }

  size_t depth() const { return groups_.size() - 1; }

  // Empty if the graph is within the limits.
  std::string problem() const {
    if (edges_ > kMaxCables) {
      return fmt::format("the edges come to over {}; do not join two groups of nodes",
                         format_count(kMaxCables));
    }
    if (depth() > kMaxDepth)
      return fmt::format("subgraphs nest over {} deep; flatten them", kMaxDepth);
    if (attributes_.size() <= kMaxAttributes) return "";
    return fmt::format("there are over {} kinds of attribute; remove some", kMaxAttributes);
  }

 private:
  enum class Joint { none, list, edge };  // of the next nodes to the last

  struct Group {
    bool is_named = false;
    size_t nodes = 0;
    size_t tails = 0;
    size_t heads = 0;
    Joint joint = Joint::none;
  };

  void add(size_t nodes) {
    Group& group = groups_.back();
    const Joint joint = std::exchange(group.joint, Joint::none);
    if (joint == Joint::edge) group.tails = group.heads;
    if (joint == Joint::none) group.tails = 0;
    group.heads = nodes + (joint == Joint::list ? group.heads : 0);
    group.nodes += nodes;
    edges_ += group.tails * nodes;
  }

  std::vector<Group> groups_{1};
  std::set<std::string_view> attributes_;
  std::string_view previous_;
  bool in_attributes_ = false;
  bool is_named_ = false;
  size_t mentions_ = 0;
  size_t edges_ = 0;
};

}  // namespace

std::string_view checked_graph(const Document& document, std::string_view text) {
  EdgeCounter counter;
  for (size_t at = 0; at < text.size();) {
    const auto refuse = [&](std::string_view problem) {
      document.refuse(std::ranges::count(text.substr(0, at), '\n') + 1, problem);
    };
    const size_t length = token_length(text.substr(at));
    if (length == kNowhere) refuse("bad dot syntax: a string or a comment never ends; close it");
    const std::string_view token = text.substr(at, length);
    if (contains(token, {"\0", 1})) refuse("there is a NUL; save the graph as UTF-8");
    const bool is_comment = token.starts_with('#') || (token.starts_with('/') && length > 1);
    if (!is_comment && !absl::ascii_isspace(token.front())) counter.take(token);
    if (const std::string problem = counter.problem(); !problem.empty()) refuse(problem);
    at += length;
    if (token == "}" && counter.depth() == 0) return text.substr(0, at);
  }
  return text;
}

}  // namespace graylink
