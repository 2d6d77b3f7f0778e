#include "cli/options/spelling.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

namespace graylink::cli {
namespace {

constexpr size_t kMaxEdits = 2;

// Levenshtein distance, ignoring case.
size_t distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (absl::ascii_tolower(letter) == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  const auto edits = [&](const std::string& name) {
    return typed.size() > 3 && name.starts_with(typed) ? kMaxEdits : distance(typed, name);
  };
  const auto nearest = std::ranges::min_element(known, {}, edits);
  if (nearest == known.end() || *nearest == typed || edits(*nearest) > kMaxEdits) return "";
  return fmt::format(" (did you mean {}?)", *nearest);
}

}  // namespace graylink::cli
