#pragma once

#include <string_view>

#include "core/util/document.hpp"

namespace graylink {

// The text up to the brace that ends its graph. cgraph has no limits, and keeps what follows a
// graph for the next file, so this refuses whatever would exhaust it or leave it in mid-token.
std::string_view checked_graph(const Document& document, std::string_view text);

}  // namespace graylink
