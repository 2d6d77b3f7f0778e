#pragma once

#include <charconv>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}

namespace graylink::postmortem {

class Pattern;

// It must not outlive its pattern or its text.
class Match {
 public:
  // What the group of this name matched, cut to the length of a name; empty if it matched nothing.
  std::string field(const std::string& name) const;

  template <class Number>
  std::optional<Number> number(const std::string& name) const {
    const std::string text = field(name);
    Number value{};
    const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
    return result.ec == std::errc() ? std::optional(value) : std::nullopt;
  }

  explicit operator bool() const { return !groups_.empty(); }

 private:
  friend class Pattern;

  const re2::RE2* regex_ = nullptr;
  std::vector<std::string_view> groups_;
};

// One of RE2's regular expressions, which matches anywhere in a line and in any case. A space
// stands for one or more blanks, and ~ for any number. {host}, {pci}, {device} and {rank} are
// groups of those names, and {address} is an IP address.
class Pattern {
 public:
  explicit Pattern(std::string_view spelled);

  Match find(std::string_view text) const;

  // The group "it" of the first match.
  std::string operator()(std::string_view text) const { return find(text).field("it"); }

  const re2::RE2& regex() const { return *regex_; }

 private:
  std::shared_ptr<const re2::RE2> regex_;
};

}  // namespace graylink::postmortem
