#include "service/repair/port_series.hpp"

namespace graylink::service {

std::vector<double> PortSample::values(const Gauge& gauge) const {
  std::vector<double> known;
  for (const uint8_t code : of(gauge)) {
    if (code != 0) known.push_back(gauge.value_of(code));
  }
  return known;
}

void PortSample::set(const Gauge& gauge, std::span<const double> values) {
  for (size_t lane = 0; lane < std::min(gauge.lanes, values.size()); ++lane)
    codes.at(gauge.first + lane) = gauge.code_of(values[lane]);
}

bool PortSeries::has(int32_t day) const {
  return std::ranges::any_of(
      samples_, [&](const PortSample& it) { return day >= it.day && day < it.day + it.days; });
}

void PortSeries::put(const PortSample& sample) {
  const auto after = std::ranges::upper_bound(samples_, sample.day, {}, &PortSample::day);
  if (after != samples_.begin()) {
    PortSample& before = *std::prev(after);
    if (before.day == sample.day && before.days == 1) before = sample;
    if (sample.day < before.day + before.days) return;
  }
  const auto index = after - samples_.begin();
  samples_.reserve(std::min(2 * samples_.size() + 1, kMaxSamples + 1));
  samples_.insert(samples_.begin() + index, sample);
  if (samples_.size() > kMaxSamples) merge_two();
}

// The pair that is shortest for its age. Age counts samples' days and not the calendar's, so that a
// step of the clock drops nothing.
void PortSeries::merge_two() {
  size_t best = 0;
  double least = INFINITY;
  double age = samples_.back().days;
  for (size_t i = samples_.size() - 2; i > 0; age += samples_[i--].days) {
    const double span = samples_[i].day + samples_[i].days - samples_[i - 1].day;
    if (span <= kMaxDays && span / age < least) std::tie(best, least) = std::pair(i, span / age);
  }
  if (best == 0 || age > kMaxDays) {
    samples_.erase(samples_.begin());
    return;
  }
  PortSample& older = samples_[best - 1];
  const PortSample& newer = samples_[best];
  for (size_t i = 0; i < gauges::kBytes; ++i) {
    const int old_days = older.codes[i] == 0 ? 0 : older.days;
    const int new_days = newer.codes[i] == 0 ? 0 : newer.days;
    const int days = std::max(old_days + new_days, 1);
    older.codes[i] = static_cast<uint8_t>(
        (old_days * older.codes[i] + new_days * newer.codes[i] + days / 2) / days);
  }
  older.days = static_cast<uint16_t>(newer.day + newer.days - older.day);
  samples_.erase(samples_.begin() + static_cast<ptrdiff_t>(best));
}

}  // namespace graylink::service
