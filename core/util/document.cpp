#include "core/util/document.hpp"

#include <algorithm>
#include <charconv>

#include <absl/strings/ascii.h>

#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxTopologyBytes = size_t{64} << 20;

}  // namespace

Document Document::read(LineReader& lines) {
  Document document{.name = lines.name()};
  while (const auto line = lines.next_with_blanks()) {
    document.text += *line;
    document.text += '\n';
    if (document.text.size() > kMaxTopologyBytes) {
      throw Error("{}: the topology is larger than {} MiB; check that this is the right file",
                  lines.name(), kMaxTopologyBytes >> 20);
    }
  }
  return document;
}

void Document::refuse(size_t line, std::string_view problem) const {
  throw Error("{}{}: {}", name, line == 0 ? "" : fmt::format(":{}", line), problem);
}

std::string Document::checked_name(size_t line, std::string_view spelled) const {
  spelled = trim(spelled);
  if (spelled.empty() || spelled.size() > kMaxNameBytes) {
    refuse(line, fmt::format("{} cannot be a name; give one of 1 to {} bytes", quote(spelled),
                             kMaxNameBytes));
  }
  return std::string(spelled);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n\f\v\x1A";
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

std::string lower(std::string_view text) {
  std::string copy(text);
  absl::AsciiStrToLower(&copy);
  return copy;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string_view take_until(std::string_view& text, std::string_view delimiters) {
  const std::string_view taken = text.substr(
      0, delimiters.size() == 1 ? text.find(delimiters.front()) : text.find_first_of(delimiters));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  char last = ' ';
  for (const char c : text) {
    if (absl::ascii_isalnum(c)) {
      if (!absl::ascii_isalnum(last) || absl::ascii_isdigit(c) != absl::ascii_isdigit(last)) {
        words.emplace_back();
      }
      words.back() += absl::ascii_tolower(c);
    }
    last = c;
  }
  return words;
}

bool Scanner::skip(std::string_view literal) {
  rest_ = rest();
  if (!equal_ignoring_case(rest_.substr(0, literal.size()), literal)) return false;
  rest_.remove_prefix(literal.size());
  return true;
}

bool Scanner::skip_past(std::string_view literal) {
  const auto found =
      std::ranges::search(rest_, literal, {}, absl::ascii_tolower, absl::ascii_tolower);
  if (!found.empty()) rest_ = {found.end(), rest_.end()};
  return !found.empty();
}

std::string_view Scanner::word() {
  rest_ = rest();
  return take_until(rest_, " \t");
}

std::optional<unsigned> Scanner::whole() {
  rest_ = rest();
  unsigned value = 0;
  const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
  if (error != std::errc()) return std::nullopt;
  rest_ = {end, rest_.end()};
  return value;
}

std::optional<float> Scanner::decimal() {
  rest_ = rest();
  if (rest_.empty() || !absl::ascii_isdigit(rest_.front())) return std::nullopt;
  float value = 0;
  const auto [end, error] =
      std::from_chars(rest_.begin(), rest_.end(), value, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  rest_ = {end, rest_.end()};
  return value;
}

std::optional<std::string> Scanner::guid() {
  Scanner ahead = *this;
  ahead.skip("0x");
  const std::string_view digits =
      ahead.rest_.substr(0, ahead.rest_.find_first_not_of("0123456789abcdefABCDEF"));
  if (digits.empty() || digits.size() > 16) return std::nullopt;
  rest_ = ahead.rest_.substr(digits.size());
  return std::string(16 - digits.size(), '0') + lower(digits);
}

std::optional<std::string_view> Scanner::between(char open, char close) {
  rest_ = rest();
  if (!rest_.starts_with(open) || rest_.find(close, 1) == std::string_view::npos) {
    return std::nullopt;
  }
  rest_.remove_prefix(1);
  return take_until(rest_, {&close, 1});
}

}  // namespace graylink
