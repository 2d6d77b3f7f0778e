#pragma once

#include <span>
#include <string>
#include <string_view>

namespace graylink::cli {

// " (did you mean NAME?)" for the known name that is a slip away from what was typed, or nothing.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace graylink::cli
