#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graylink {

using CsvRow = std::vector<std::string>;

// Takes one row, which is more than a line if a quoted cell is. Fails if that is never closed.
std::optional<CsvRow> take_row(std::string_view& text, char delimiter);

}  // namespace graylink
