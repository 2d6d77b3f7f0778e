#include "core/topology/formats/rate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "core/util/document.hpp"

namespace graylink {
namespace {

constexpr float kMaxGbps = 1e5;

// Parses a number with a decimal point or comma, or with thousands separators. No link speed has
// three decimals, so "1,600" is 1600; "1.600" is recognised by its trailing zeros.
std::optional<float> take_number(std::string_view& text) {
  text = trim(text);
  if (text.empty() || !absl::ascii_isdigit(text.front())) return std::nullopt;
  std::string digits;
  while (!text.empty()) {
    const bool is_mark = contains(".,' ", text.substr(0, 1));
    const std::string_view rest = text.substr(is_mark ? 1 : 0);
    const std::string_view run = rest.substr(0, rest.find_first_not_of("0123456789"));
    const bool is_group =
        run.size() == 3 && digits != "0" && (text[0] != '.' || run.ends_with("00"));
    if (run.empty() || (is_mark && !is_group && !contains(".,", text.substr(0, 1)))) break;
    if (is_mark && !is_group) digits += '.';
    digits += run;
    text = rest.substr(run.size());
  }
  // A spreadsheet may write 4E+05.
  if (Scanner exponent(text); exponent.skip("e+") && exponent.whole()) {
    digits += text.substr(0, text.size() - exponent.rest().size());
    text = exponent.rest();
  }
  text = trim(text);
  float number = 0;
  return absl::SimpleAtof(digits, &number) ? std::optional(number) : std::nullopt;
}

// "400GB" is a common typo for gigabits. "GB/s" and "GBps" are bytes.
std::optional<float> gbps_in(std::string_view unit) {
  const std::string word = lower(unit.substr(0, unit.find_first_of(" (-_")));
  const size_t power = word.empty() ? std::string::npos : std::string_view("kmgt").find(word[0]);
  if (power == std::string::npos) return std::nullopt;
  const float scale = std::pow(1000.0F, static_cast<float>(power) - 2);
  const std::string_view rest = std::string_view(word).substr(1);
  const bool is_per_second = is_one_of(rest, {"b/s", "b/sec", "bps"});
  if (rest.starts_with("byte") || (is_per_second && unit[1] == 'B' && unit[3] != 'S')) {
    return 8 * scale;
  }
  const bool is_bits = is_per_second || rest.starts_with("bit") || rest.starts_with("base") ||
                       is_one_of(rest, {"", "b", "e", "be", "ig", "ige", "igabit"});
  return is_bits ? std::optional(scale) : std::nullopt;
}

std::optional<float> infiniband_gbps(std::string_view text, std::optional<float> lanes) {
  constexpr std::array<std::pair<std::string_view, float>, 9> kLaneGbps{{{"sdr", 2.5F},
                                                                         {"ddr", 5},
                                                                         {"qdr", 10},
                                                                         {"fdr10", 10},
                                                                         {"fdr", 14},
                                                                         {"edr", 25},
                                                                         {"hdr", 50},
                                                                         {"ndr", 100},
                                                                         {"xdr", 200}}};
  Scanner scanner(text);
  for (const auto& [name, lane] : kLaneGbps) {
    // A name such as HDR100 includes the rate.
    if (scanner.skip(name)) return scanner.decimal().value_or(lane * lanes.value_or(4));
  }
  return std::nullopt;
}

std::optional<float> read_rate(std::string_view text, std::string_view unit) {
  std::optional<float> number = take_number(text);
  std::optional<float> lanes;
  if (Scanner after(text); number && (after.skip("x") || after.skip("×") || after.skip("*"))) {
    text = after.rest();
    lanes = std::exchange(number, take_number(text));
  }
  if (!number) return infiniband_gbps(text, lanes);
  const float all = *number * lanes.value_or(1);
  if (text.empty() && unit.empty()) return *number == 1000 || *number >= 2500 ? all / 1000 : all;
  const std::optional<float> scale = gbps_in(text.empty() ? unit : text);
  return scale ? std::optional(all * *scale) : std::nullopt;
}

}  // namespace

float parse_rate(std::string_view text, std::string_view unit) {
  const float gbps = read_rate(text, unit).value_or(0);
  return gbps <= kMaxGbps ? gbps : 0;
}

std::string rate_unit_in(std::string_view heading) {
  while (!heading.empty()) {
    const std::string_view word = take_until(heading, " _-()[]");
    if (gbps_in(word)) return std::string(word);
  }
  return "";
}

}  // namespace graylink
