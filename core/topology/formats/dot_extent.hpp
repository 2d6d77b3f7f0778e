#pragma once

#include <string_view>

#include "core/util/document.hpp"

namespace graylink {

// The text up to the brace that ends the graph. cgraph has no size limits, and carries trailing
// text over to the next file, so this rejects a graph that is too large or ends inside a token.
std::string_view checked_graph(const Document& document, std::string_view text);

}  // namespace graylink
