#include "core/evidence/tally.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr uint64_t kMinLostInOutage = 3;

using Four = std::array<float, 4>;

// Weighted means of square roots, which one huge value cannot drag far. Four at a time fill a
// vector register: a monitor adds millions of tallies a second.
Four blend(const Four& a, const Four& weight_a, const Four& b, const Four& weight_b) {
  Four means;
  for (size_t i = 0; i < means.size(); ++i) {
    const float root = (weight_a[i] * std::sqrt(a[i]) + weight_b[i] * std::sqrt(b[i])) /
                       (weight_a[i] + weight_b[i] + 1e-9F);
    means[i] = root * root;
  }
  return means;
}

Four times_of(const Tally& t) {
  return {std::max(t.spread_us, 0.0F), std::max(t.late_us, 0.0F), std::max(t.responder_us, 0.0F),
          std::max(t.prober_us, 0.0F)};
}

// A host's own time is 0 if it is unknown.
Four weights_of(const Tally& t) {
  return {t.timed, t.late, t.responder_us > 0 ? t.timed : 0, t.prober_us > 0 ? t.timed : 0};
}

void keep_closest(float& closest_us, float us) {
  if (us > 0 && (closest_us == 0 || us < closest_us)) closest_us = us;
}

}  // namespace

Tally Tally::of(const Observation& o) {
  Tally tally{.sent = static_cast<double>(o.sent),
              .lost = static_cast<float>(o.lost),
              .lost_forward = static_cast<float>(o.lost_forward.value_or(0)),
              .lost_return = static_cast<float>(o.lost_return.value_or(0)),
              .lost_in_outages = static_cast<float>(o.lost_in_runs),
              .timed = static_cast<float>(o.rtt_us.size()),
              .responder_us = static_cast<float>(std::max(0.0, median(o.responder_us))),
              .prober_us = static_cast<float>(std::max(0.0, median(o.prober_us))),
              .knows_direction = o.lost == 0 || (o.lost_forward && o.lost_return),
              .software_clock = o.clock == Observation::Clock::software};
  if (o.lost >= kMinLostInOutage && tally.lost >= kParams.loss.outage_rate * tally.sent) {
    tally.lost_in_outages = tally.lost;
  }
  for (const double us : o.train_us) keep_closest(tally.train_us[0], static_cast<float>(us));
  for (const double us : o.return_train_us) keep_closest(tally.train_us[1], static_cast<float>(us));
  tally.trains = static_cast<uint16_t>(
      std::min<size_t>(std::max(o.train_us.size(), o.return_train_us.size()), UINT16_MAX));
  if (o.rtt_us.empty()) return tally;

  std::vector<double> times = o.rtt_us;
  std::ranges::sort(times);
  // A NIC's stamps are exact, and a point between its fastest and the next would lie in a queue.
  const double share = tally.noise().low_quantile;
  const double low =
      tally.software_clock
          ? quantile(times, share)
          : times[static_cast<size_t>(share * static_cast<double>(times.size() - 1))];
  const std::span late(
      std::ranges::upper_bound(
          times, low + std::max(kParams.delay.min_late_us, kParams.delay.min_late_ratio * low)),
      times.end());
  tally.low_us = static_cast<float>(low);
  tally.spread_us = static_cast<float>(quantile(times, 0.5) - low);
  tally.late = static_cast<float>(late.size());
  if (!late.empty()) tally.late_us = static_cast<float>(quantile(late, 0.5) - low);
  return tally;
}

const NoiseProfile& Tally::noise() const {
  return noise_of(software_clock);
}

float Tally::waiting_us() const {
  return noise().includes_host_time ? spread_us : std::max(spread_us, late_us * late / timed);
}

bool Tally::is_slower_than(const Tally& other) const {
  if (timed == 0 || other.timed == 0 || low_us < other.low_us + kParams.delay.min_fault_us)
    return false;
  const double ratio = std::max(noise().min_fault_ratio, kParams.episodes.min_slow_ratio);
  return low_us > (1 + ratio) * other.low_us + noise().few_samples_bias * other.spread_us / timed;
}

Tally Tally::part(float share) const {
  Tally less = *this;
  less.sent *= share;
  for (float* count : {&less.lost, &less.lost_forward, &less.lost_return, &less.lost_in_outages,
                       &less.timed, &less.late})
    *count *= share;
  return less;
}

float contrast(const Tally& a, const Tally& b) {
  const auto hidden = [](const Tally& own, const Tally& other) {
    const bool is_lossier =
        own.lost * other.sent > kParams.episodes.loss_over_usual * (other.lost + 0.1) * own.sent;
    return (own.is_slower_than(other) ? own.timed : 0) + (is_lossier ? own.lost : 0);
  };
  return hidden(a, b) + hidden(b, a);
}

void Tally::add(const Tally& other) {
  sent += other.sent;
  lost += other.lost;
  lost_forward += other.lost_forward;
  lost_return += other.lost_return;
  lost_in_outages += other.lost_in_outages;
  knows_direction = knows_direction && other.knows_direction;
  software_clock = software_clock || other.software_clock;
  for (const size_t way : {0, 1}) keep_closest(train_us[way], other.train_us[way]);
  trains = static_cast<uint16_t>(std::min(trains + other.trains, UINT16_MAX));
  if (other.timed == 0) return;

  low_us = timed == 0 ? other.low_us : std::min(low_us, other.low_us);
  std::tie(spread_us, late_us, responder_us, prober_us) =
      std::tuple_cat(blend(times_of(*this), weights_of(*this), times_of(other), weights_of(other)));
  late += other.late;
  timed += other.timed;
}

}  // namespace graylink
