#include "counters/module_text.hpp"

#include <algorithm>

#include "counters/module.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr size_t kMaxLanes = 32;

bool is_rx_power(std::string_view key) {
  return matches("Receiver signal*", key) || matches("Rcvr signal*", key);
}

bool is_tx_power(std::string_view key) {
  return matches("Laser output power", key) || matches("Transmit avg optical power*", key);
}

// Parses "0.9969 mW / -0.01 dBm". The dBm value is more precise at low power, but may be "-inf".
std::optional<double> dbm_in(std::string value) {
  std::ranges::replace(value, ',', '.');
  const std::optional<double> milliwatts = leading_number(value);
  if (!milliwatts || !matches("*mW*", value)) return std::nullopt;
  const std::optional<double> dbm =
      matches("*/*dBm*", value)
          ? leading_number(trim(std::string_view(value).substr(value.find('/') + 1)))
          : std::nullopt;
  return dbm ? std::clamp(*dbm, Light::kDarkDbm, -Light::kDarkDbm) : dbm_of(*milliwatts);
}

}  // namespace

bool ModuleText::owns(std::string_view key) {
  return matches("Identifier", key) || is_rx_power(key) || is_tx_power(key) ||
         matches("Laser * power * threshold", key);
}

bool ModuleText::repeats(std::string_view key) const {
  return (matches("Identifier", key) && !seen_.empty()) ||
         std::ranges::find(seen_, key) != seen_.end();
}

void ModuleText::take(std::string_view key, std::string_view value) {
  if (owns(key) && seen_.size() < 4 * kMaxLanes) seen_.emplace_back(key);
  if (matches("Vendor name", key)) vendor_ = value;
  if (matches("Vendor PN", key)) part_ = value;
  if (matches("Transmitter technology", key)) copper_ = matches("*copper*", value);

  const std::optional<double> dbm = dbm_in(std::string(value));
  if (!dbm) return;
  if (is_rx_power(key) || is_tx_power(key)) {
    Direction& direction = is_rx_power(key) ? rx_ : tx_;
    if (direction.dbm.size() < kMaxLanes) direction.dbm.push_back(*dbm);
    direction.all_zero = direction.all_zero && matches("*-inf*", value);
  } else if (matches("Laser * power * threshold", key)) {
    Direction& direction = matches("* rx *", key) ? rx_ : tx_;
    auto& limits = matches("*warning*", key) ? direction.warnings : direction.alarms;
    limits[matches("*high*", key)] = dbm;
  }
}

std::vector<Light> ModuleText::Direction::lanes() const {
  const auto& limits = warnings[0] || warnings[1] ? warnings : alarms;
  std::vector<Light> all(dbm.size());
  std::ranges::transform(dbm, all.begin(),
                         [&](double lane) { return lane_of(lane, limits[0], limits[1]); });
  return all;
}

PortState ModuleText::state() const {
  PortState state{.module = std::string(trim(vendor_ + ' ' + part_))};
  if (copper_) return state;
  state.rx_lanes = rx_.lanes();
  // ethtool prints zeros for a module that does not measure what it sends.
  const bool receives =
      std::ranges::any_of(rx_.dbm, [](double lane) { return lane > Light::kDarkDbm; });
  if (!tx_.all_zero || !receives) state.tx_lanes = tx_.lanes();
  return state;
}

}  // namespace graylink::counters
