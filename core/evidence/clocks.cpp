#include "core/evidence/clocks.hpp"

#include <cmath>
#include <utility>

namespace graylink {
namespace {

constexpr double kMaxTicks = 1e9;  // three years

constexpr Tick kJitter = 5;  // in delivery
// A sender whose records stay older than its newest for this long has had its clock set back.
constexpr Tick kStepPatience = 3 * kTicksPerSecond;
constexpr Tick kLongestLeap = 600 * kTicksPerSecond;
constexpr Tick kStepOverGaps = 5;  // a step stands this far out from a sender's other gaps

double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

double seconds_in(Tick ticks) {
  return static_cast<double>(ticks) / kTicksPerSecond;
}

}  // namespace

Tick ticks_in(double seconds) {
  return static_cast<Tick>(
      std::lround(std::clamp(seconds * kTicksPerSecond, -kMaxTicks, kMaxTicks)));
}

Clocks::Clock& Clocks::of(uint32_t sender) {
  if (sender >= clocks_.size()) clocks_.resize(sender + 1);
  return clocks_[sender];
}

void Clocks::Clock::note_gap(Tick tick) {
  TimeSpan gap;
  if (tick > last) {
    gap = {last, tick};
  } else if (tick < first) {
    gap = {tick, first};
  } else if (tick > widest_gap.begin && tick < widest_gap.end) {
    gap = {std::exchange(widest_gap.begin, tick), tick};
  }
  if (gap.length() > widest_gap.length()) std::swap(gap, widest_gap);
  other_gap = std::max(other_gap, gap.length());
}

// Tick 0 is that of the first record, so the side of the gap that lacks it came after the step.
Timeline::Shift Clocks::Clock::step_beyond(Tick usual_length) const {
  const Tick excess = last - first - usual_length;
  if (other_gap == 0 || std::min(excess, widest_gap.length()) < kStepOverGaps * other_gap ||
      excess < kStepPatience)
    return {};
  if (widest_gap.end <= 0)
    return {.stepped = {first, widest_gap.end}, .step = first - last - other_gap};
  return {.stepped = {widest_gap.begin + 1, last + 1},
          .step = std::min(excess, widest_gap.length() - other_gap)};
}

Tick Clocks::stamp(uint32_t sender, std::optional<double> t) {
  Clock& clock = of(sender);
  if (!t) return clock.last;
  clock.origin = clock.origin.value_or(*t);
  const Tick tick = ticks_in(*t - *clock.origin);
  clock.note_gap(tick);
  clock.first = std::min(clock.first, tick);
  clock.last = std::max(clock.last, tick);
  return tick;
}

Tick Clocks::stamp(uint32_t sender, std::optional<double> t, Tick arrival) {
  Clock& clock = of(sender);
  const Tick now = arrival - clock.shift;
  if (!t) return now;
  Tick tick = clock.origin ? ticks_in(*t - *clock.origin) : now;
  const bool is_newest =
      !clock.origin || tick >= clock.last || arrival - clock.last_arrival >= kStepPatience;
  if (!is_newest) return tick;
  if (!clock.origin || tick < now - kJitter || tick > now + kLongestLeap) {
    tick = now;
    clock.origin = *t - seconds_in(now);
  }
  clock.shift = std::min(clock.shift, arrival - tick);
  clock.last = tick;
  clock.last_arrival = arrival;
  return tick;
}

Timeline Clocks::align() const {
  Timeline timeline{.shifts = std::vector<Timeline::Shift>(clocks_.size()), .span = {0, 1}};
  std::vector<double> starts;
  std::vector<double> lengths;
  for (const Clock& clock : clocks_) {
    if (!clock.origin) continue;
    starts.push_back(*clock.origin + seconds_in(clock.first));
    lengths.push_back(seconds_in(clock.last - clock.first));
  }
  if (starts.empty()) return timeline;
  timeline.origin = lower_median(starts);
  const double length = lower_median(lengths);

  for (size_t sender = 0; sender < clocks_.size(); ++sender) {
    const Clock& clock = clocks_[sender];
    if (!clock.origin) continue;
    Timeline::Shift& shift = timeline.shifts[sender] = clock.step_beyond(ticks_in(length));
    const bool was_set_back = shift.step < 0;
    const Tick first = was_set_back ? clock.widest_gap.end : clock.first;
    const Tick last = was_set_back ? clock.widest_gap.begin : clock.last;
    const double trusted = *clock.origin - timeline.origin;
    const double same_start = -seconds_in(first);
    const double same_end = length - seconds_in(shift(last));
    shift.by = ticks_in(
        std::clamp(trusted, std::min(same_start, same_end), std::max(same_start, same_end)));
    timeline.span.begin = std::min(timeline.span.begin, shift(first));
    timeline.span.end = std::max(timeline.span.end, shift(last) + 1);
  }
  return timeline;
}

}  // namespace graylink
