#include "counters/totals.hpp"

#include <algorithm>
#include <cmath>

#include "counters/meanings.hpp"

namespace graylink::counters {
namespace {

constexpr uint8_t kPfcPriorities = 8;

// Decibels to the nearer limit. Without limits, the dimmer lane is the worse.
double margin(const Light& lane) {
  return std::min(lane.dbm - lane.low_dbm.value_or(Light::kDarkDbm),
                  lane.high_dbm.value_or(HUGE_VAL) - lane.dbm);
}

std::map<Count, uint64_t> meanings_of(const PortTotals& port, std::optional<uint8_t> priority) {
  MeaningSums sums(port.id, priority);
  for (const Reading& reading : port.readings) {
    if (!reading.ok() || !reading.layout) continue;
    std::vector<std::optional<uint64_t>> values = reading.values;
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == reading.layout->counters[i].ceiling) values[i].reset();
    }
    sums.add(*reading.layout, values);
  }
  return sums.counts();
}

}  // namespace

std::optional<Light> worst_lane(const std::vector<Light>& lanes) {
  if (lanes.empty()) return std::nullopt;
  return std::ranges::min(lanes, {}, margin);
}

PortState PortTotals::state() const {
  PortState whole;
  for (const Reading& reading : readings) {
    if (reading.ok() && (reading.source == Source::state || reading.source == Source::snmp ||
                         reading.source == Source::prometheus)) {
      whole = reading.state;
    }
  }
  for (const Reading& reading : readings) {
    if (!reading.ok()) continue;
    const PortState& part = reading.state;
    if (reading.source == Source::fec) whole.fec = part.fec;
    if (reading.source == Source::settings) {
      whole.settings = part.settings;
      whole.pods = part.pods;
    }
    if (reading.source != Source::module) continue;
    whole.module = part.module;
    whole.serial = part.serial;
    whole.celsius = part.celsius;
    whole.max_celsius = part.max_celsius;
    whole.bias_ma = part.bias_ma;
    whole.complaints = part.complaints;
    whole.rx_lanes.insert(whole.rx_lanes.end(), part.rx_lanes.begin(), part.rx_lanes.end());
    whole.tx_lanes.insert(whole.tx_lanes.end(), part.tx_lanes.begin(), part.tx_lanes.end());
  }
  return whole;
}

std::vector<Total> PortTotals::totals() const {
  std::vector<Total> all;
  for (const Reading& reading : readings) {
    if (!reading.ok() || !reading.layout) continue;
    for (size_t i = 0; i < reading.values.size(); ++i) {
      all.push_back({&reading, &reading.layout->counters[i], reading.values[i]});
    }
  }
  return all;
}

std::map<Count, uint64_t> PortTotals::meanings() const {
  return meanings_of(*this, std::nullopt);
}

std::map<uint8_t, std::map<Count, uint64_t>> PortTotals::meanings_by_priority() const {
  std::map<uint8_t, std::map<Count, uint64_t>> all;
  for (uint8_t priority = 0; priority < kPfcPriorities; ++priority) {
    if (auto counts = meanings_of(*this, priority); !counts.empty()) all[priority] = counts;
  }
  return all;
}

}  // namespace graylink::counters
