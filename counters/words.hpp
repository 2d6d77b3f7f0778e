#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The little parsing that sysfs files and saved dumps share.
namespace graylink::counters {

std::string_view trim(std::string_view text);

// The runs of characters between `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \t");

// Decimal digits, and nothing else.
std::optional<uint64_t> whole_number(std::string_view text);

// The finite number that `text` starts with, as in "2.5 Gb/sec".
std::optional<double> leading_number(std::string_view text);

// Whether `text` fits `pattern` in any case, where # stands for a number and * for anything.
bool matches(std::string_view pattern, std::string_view text);

}  // namespace graylink::counters
