#pragma once

#include <span>
#include <string>
#include <string_view>

namespace graylink::cli {

// " (did you mean NAME?)" if what was typed is a likely typo of a known name; otherwise empty.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace graylink::cli
