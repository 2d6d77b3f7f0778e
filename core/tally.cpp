#include "core/tally.hpp"

#include <algorithm>

#include "core/statistics.hpp"

namespace graylink {
namespace {

constexpr double kLowQuantile = 0.1;
// Software stamps only ever err late, and by much more, so the very fastest are the truest.
constexpr double kSoftwareQuantile = 0.01;

constexpr double kLeastLateUs = 1.5;
constexpr double kLeastLateShare = 0.1;  // of the round trip

constexpr uint64_t kLeastLostInOutage = 3;
constexpr double kOutageRate = 0.6;

// A weighted mean that, like a median, one huge value cannot drag far. Zero counts as unknown.
float blend(float a, float weight_a, float b, float weight_b) {
  if (a <= 0 || weight_a == 0) return weight_b == 0 ? a : b;
  if (b <= 0 || weight_b == 0) return a;
  const float root = (weight_a * std::sqrt(a) + weight_b * std::sqrt(b)) / (weight_a + weight_b);
  return root * root;
}

}  // namespace

Tally Tally::of(const Observation& o) {
  Tally tally{.sent = static_cast<double>(o.sent),
              .lost = static_cast<float>(o.lost),
              .lost_forward = static_cast<float>(o.lost_forward.value_or(0)),
              .lost_return = static_cast<float>(o.lost_return.value_or(0)),
              .timed = static_cast<float>(o.rtt_us.size()),
              .responder_us = static_cast<float>(std::max(0.0, median(o.responder_us))),
              .prober_us = static_cast<float>(std::max(0.0, median(o.prober_us))),
              .knows_direction = o.lost == 0 || (o.lost_forward && o.lost_return),
              .software_clock = o.clock == Observation::Clock::software};
  if (o.lost >= kLeastLostInOutage && tally.lost >= kOutageRate * tally.sent) {
    tally.lost_in_outages = tally.lost;
  }
  if (o.rtt_us.empty()) return tally;

  std::vector<double> times = o.rtt_us;
  std::ranges::sort(times);
  const double low = quantile(times, tally.software_clock ? kSoftwareQuantile : kLowQuantile);
  const std::span late(
      std::ranges::upper_bound(times, low + std::max(kLeastLateUs, kLeastLateShare * low)),
      times.end());
  tally.low_us = static_cast<float>(low);
  tally.spread_us = static_cast<float>(quantile(times, 0.5) - low);
  tally.late = static_cast<float>(late.size());
  if (!late.empty()) tally.late_us = static_cast<float>(quantile(late, 0.5) - low);
  return tally;
}

void Tally::add(const Tally& other) {
  sent += other.sent;
  lost += other.lost;
  lost_forward += other.lost_forward;
  lost_return += other.lost_return;
  lost_in_outages += other.lost_in_outages;
  knows_direction = knows_direction && other.knows_direction;
  software_clock = software_clock || other.software_clock;
  if (other.timed == 0) return;

  low_us = timed == 0 ? other.low_us : std::min(low_us, other.low_us);
  spread_us = blend(spread_us, timed, other.spread_us, other.timed);
  late_us = blend(late_us, late, other.late_us, other.late);
  responder_us = blend(responder_us, timed, other.responder_us, other.timed);
  prober_us = blend(prober_us, timed, other.prober_us, other.timed);
  late += other.late;
  timed += other.timed;
}

}  // namespace graylink
