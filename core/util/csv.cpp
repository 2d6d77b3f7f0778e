#include "core/util/csv.hpp"

#include <algorithm>
#include <array>

#include "core/util/document.hpp"

namespace graylink {
namespace {

// Takes a quoted cell, in which a quotation mark is doubled. Fails if it is never closed.
bool take_quoted(std::string_view& text, std::string& cell) {
  while (text.starts_with('"')) {
    const size_t close = text.find('"', 1);
    if (close == std::string_view::npos) return false;
    cell += text.substr(1, close - 1);
    text.remove_prefix(close + 1);
    if (text.starts_with('"')) cell += '"';
  }
  return true;
}

}  // namespace

std::optional<CsvRow> take_row(std::string_view& text, char delimiter) {
  const std::array<char, 3> ends{'\n', delimiter, delimiter == ' ' ? '\t' : delimiter};
  CsvRow row;
  for (bool more = true; more;) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    std::string cell;
    if (!take_quoted(text, cell)) return std::nullopt;
    const size_t length = std::min(text.find_first_of(ends.data(), 0, ends.size()), text.size());
    cell += text.substr(0, length);
    more = length < text.size() && text[length] != '\n';
    text.remove_prefix(std::min(length + 1, text.size()));
    if (delimiter != ' ' || !cell.empty()) row.emplace_back(trim(cell));
  }
  return row;
}

}  // namespace graylink
