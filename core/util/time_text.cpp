#include "core/util/time_text.hpp"

#include <algorithm>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/time/time.h>
#include <fmt/core.h>

namespace graylink {
namespace {

constexpr double kLatestTime = 1e11;  // in the year 5138

std::optional<double> time_by(const std::string& format, const std::string& text,
                              absl::TimeZone zone) {
  absl::Time time;
  if (!absl::ParseTime(format, text, zone, &time, nullptr)) return std::nullopt;
  const double seconds = absl::ToDoubleSeconds(time - absl::UnixEpoch());
  return seconds >= 0 && seconds <= kLatestTime ? std::optional(seconds) : std::nullopt;
}

// 20261203T100000Z, 20261203100000.5 and their like, as 2026-12-03T10:00:00.
std::string with_separators(std::string_view text) {
  std::string spelled =
      fmt::format("{}-{}-{}", text.substr(0, 4), text.substr(4, 2), text.substr(6, 2));
  text.remove_prefix(8);
  if (text.find_first_of("Tt _-") == 0) text.remove_prefix(1);
  if (text.size() > 2 && text[2] == ':') return spelled + 'T' + std::string(text);
  for (const auto& [separator, width] : {std::pair{'T', 2U}, {':', 2U}, {':', 2U}, {'.', 3U}}) {
    if (text.size() < width || !std::ranges::all_of(text.substr(0, width), absl::ascii_isdigit))
      break;
    spelled += separator + std::string(text.substr(0, width));
    text.remove_prefix(width);
  }
  return spelled + std::string(text);
}

}  // namespace

std::optional<double> parse_time(std::string_view text) {
  // As a count since 1970, each of these would be before 1971 or after 2500.
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const bool is_compact = (text.starts_with("19") || text.starts_with("20")) &&
                          (digits == 8 || digits == 12 || digits == 14 || digits == 17);
  const std::string spelled = is_compact ? with_separators(text) : std::string(text);
  if (double count = 0;
      absl::SimpleAtod(spelled, &count) && count >= 0 && count <= 1e9 * kLatestTime) {
    while (count > kLatestTime) count /= 1000;
    return count;
  }
  for (const char* format :
       {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S %Ez", "%Y-%m-%d%ET%H:%M:%E*S",
        "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d%ET%H:%M%Ez", "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M",
        "%Y-%m-%d", "%Y/%m/%d %H:%M:%E*S", "%d %b %Y %H:%M:%E*S"}) {
    if (const auto time = time_by(format, spelled, absl::LocalTimeZone())) return time;
  }
  return std::nullopt;
}

std::optional<double> parse_printed_date(std::string_view text) {
  if (std::ranges::count(text, ':') < 2) return std::nullopt;
  for (const std::string start :
       {"%Y-%m-%d%ET%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%a %b %d %I:%M:%S %p", "%a %b %d %H:%M:%S",
        "%a %d %b %Y %I:%M:%S %p", "%a %d %b %Y %H:%M:%S", "%a %d %b %H:%M:%S",
        "%a, %d %b %Y %H:%M:%S"}) {
    // %Z passes over one word: a zone, an offset, or a fraction of a second.
    for (const char* end : {"", " %Z %Y", " %Y", " %Z", " %Z %Z"}) {
      if (const auto time = time_by(start + end, std::string(text), absl::UTCTimeZone()))
        return time;
    }
  }
  return std::nullopt;
}

}  // namespace graylink
