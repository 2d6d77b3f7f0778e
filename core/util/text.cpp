#include "core/util/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include <absl/strings/ascii.h>
#include <arpa/inet.h>
#include <fmt/core.h>

namespace graylink {
namespace {

// The length of the UTF-8 character that starts `text`, or 0 if it is malformed or unsafe to show.
size_t safe_character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const size_t bytes = std::countl_one(lead);
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kSmallest{0, 0, 0xA0, 0x800, 0x10000};
  const bool bidirectional =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < kSmallest.at(bytes) || code > 0x10FFFF || bidirectional || surrogate ? 0 : bytes;
}

// Takes one character, or one run of digits without its leading zeros.
std::string_view take_token(std::string_view& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  std::string_view token = text.substr(0, std::max<size_t>(digits, 1));
  text.remove_prefix(token.size());
  while (token.size() > 1 && token.front() == '0') token.remove_prefix(1);
  return token;
}

std::string two_digits(double value) {
  if (value <= 0) return "0";
  const int decimals = std::max(0, 1 - static_cast<int>(std::floor(std::log10(value * 1.005))));
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace

std::optional<std::string> canonical_ip(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789abcdefABCDEF:.") != std::string::npos) {
    return std::nullopt;
  }
  std::string spelled(text);
  in6_addr address{};
  if (inet_pton(AF_INET, spelled.c_str(), &address) == 1) return spelled;
  if (inet_pton(AF_INET6, spelled.c_str(), &address) != 1) return std::nullopt;
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return IN6_IS_ADDR_V4MAPPED(&address)
             ? inet_ntop(AF_INET, &address.s6_addr[12], buffer.data(), buffer.size())
             : inet_ntop(AF_INET6, &address, buffer.data(), buffer.size());
}

std::string name_key(std::string_view name) {
  std::string key(name);
  absl::StripAsciiWhitespace(&key);
  absl::AsciiStrToLower(&key);
  return canonical_ip(key).value_or(key);
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](char x, char y) { return absl::ascii_tolower(x) == absl::ascii_tolower(y); });
}

bool natural_less(std::string_view a, std::string_view b) {
  const bool plain_less = a < b;
  while (!a.empty() && !b.empty()) {
    const std::string_view x = take_token(a);
    const std::string_view y = take_token(b);
    if (x == y) continue;
    const bool numbers = absl::ascii_isdigit(x.front()) && absl::ascii_isdigit(y.front());
    return numbers && x.size() != y.size() ? x.size() < y.size() : x < y;
  }
  return a.empty() && b.empty() ? plain_less : a.empty();
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t bytes = safe_character_bytes(text);
    if (bytes == 0) out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    out += text.substr(0, bytes);
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return out;
}

std::string quote(std::string_view text) {
  constexpr size_t kMax = 60;
  return fmt::format("\"{}{}\"", printable(text.substr(0, kMax)), text.size() > kMax ? "…" : "");
}

std::string format_microseconds(double us) {
  if (us >= 999'500) return two_digits(us / 1e6) + " s";
  if (us > 0 && us < 0.09995) return two_digits(us * 1e3) + " ns";
  return us >= 999.5 ? two_digits(us / 1e3) + " ms" : two_digits(us) + " µs";
}

std::string format_percent(double fraction) {
  return two_digits(fraction * 100) + "%";
}

std::string format_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string count_of(uint64_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with("ch") || noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : plural);
}

std::string list_some(const std::vector<std::string>& items, size_t most) {
  const size_t shown = items.size() > most + 1 ? most : items.size();
  std::string out;
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0) out += i + 1 == items.size() ? " and " : ", ";
    out += items[i];
  }
  if (shown < items.size()) out += fmt::format(" and {} more", format_count(items.size() - shown));
  return out;
}

}  // namespace graylink
