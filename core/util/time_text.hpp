#pragma once

#include <optional>
#include <string_view>

// Times as people and programs write them. Each function returns Unix seconds.
namespace graylink {

// Seconds, milliseconds, microseconds or nanoseconds since 1970, or ISO 8601 with or without its
// separators. A time with no zone is local.
std::optional<double> parse_time(std::string_view text);

// A date and time as date(1) prints them, or as an HTTP header has them. A zone's abbreviation is
// ambiguous, so the zone is ignored and the time is taken as UTC.
std::optional<double> parse_printed_date(std::string_view text);

}  // namespace graylink
