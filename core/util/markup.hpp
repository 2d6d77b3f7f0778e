#pragma once

#include <string>
#include <string_view>

namespace graylink {

// Pasted text without a terminal's colours, and with a web page's no-break spaces as plain ones.
std::string without_markup(std::string_view text);

}  // namespace graylink
