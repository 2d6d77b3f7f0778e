#include "cli/render/csv.hpp"

#include <absl/strings/str_replace.h>

#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

// Guards against formula injection: a spreadsheet evaluates a cell that begins like a formula, even
// after leading blanks.
std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : dump(value);
  std::string text = printable(value.get<std::string>());
  const size_t sign = text.find_first_of("=+-@");
  if (sign != std::string::npos && sign == text.find_first_not_of(' ')) text.insert(0, "'");
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

}  // namespace

std::vector<std::string> keys_of(const Json& rows) {
  std::vector<std::string> columns;
  for (const Json& row : rows) {
    for (const auto& [name, value] : row.items()) {
      if (std::ranges::count(columns, name) == 0) columns.push_back(name);
    }
  }
  return columns;
}

std::string csv(const Json& rows, const std::vector<std::string>& columns) {
  std::string text;
  const auto add_line = [&](const auto& cell_of) {
    for (const std::string& column : columns) {
      text += cell_of(column) + (&column == &columns.back() ? '\n' : ',');
    }
  };
  add_line([](const std::string& column) { return column; });
  for (const Json& row : rows) {
    add_line([&](const std::string& column) { return csv_cell(row.value(column, Json())); });
  }
  return text;
}

}  // namespace graylink::cli
