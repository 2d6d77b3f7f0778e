#include "core/evidence/slow_spell.hpp"

#include <algorithm>
#include <cmath>

#include "core/evidence/parameters.hpp"

namespace graylink {
namespace {

constexpr int kLatestIntervals = 30;

}  // namespace

// The interval in which it first posts is mostly spent on setting up.
void Progress::add(double seconds, double bytes) {
  seconds_ += seconds;
  bytes_ += bytes;
  if (latest_.size() > kLatestIntervals) latest_.pop_front();
  if (bytes_ > 0) latest_.emplace_back(seconds_, bytes_);
}

double Progress::usual_bytes_per_s() const {
  if (latest_.size() < kParams.jobs.min_intervals) return 0;
  const auto [seconds, bytes] = latest_.front();
  return (bytes_ - bytes) / (seconds_ - seconds);
}

double SlowSpell::Cost::lost_s() const {
  return seconds * std::max(0.0, 1 - during_bytes_per_s / before_bytes_per_s);
}

bool SlowSpell::Spell::is_sure() const {
  return peak >= kParams.jobs.sum_for_spell && cost.seconds >= kParams.jobs.min_spell_s;
}

void SlowSpell::learn(double log_us) {
  intervals_ = std::min(intervals_ + 1, kLatestIntervals);
  normal_log_us_ += (log_us - normal_log_us_) / intervals_;
}

void SlowSpell::add(double us, const Progress& progress) {
  const double log_us = std::log(std::max(us, 1e-3));
  const double limit = std::log(kParams.jobs.max_interval_ratio);
  const double normal = spell_ ? spell_->normal_log_us : normal_log_us_;
  const double change = intervals_ == 0 ? log_us : std::clamp(log_us - normal, -limit, limit);
  const double excess = change - std::log(kParams.jobs.slowed_ratio);
  const double before = spell_ || intervals_ == 0 ? 0 : progress.usual_bytes_per_s();
  if (excess > 0 && before > 0) spell_ = {normal, progress.seconds(), progress.bytes(), {before}};
  if (!spell_ || !spell_->is_sure()) learn(normal + change);
  if (!spell_) return;

  Spell& spell = *spell_;
  spell.sum += excess;
  if (const double seconds = progress.seconds() - spell.seconds; spell.sum > spell.peak) {
    spell.peak = spell.sum;
    spell.cost.seconds = seconds;
    if (seconds > 0) spell.cost.during_bytes_per_s = (progress.bytes() - spell.bytes) / seconds;
  }
  if (spell.sum > std::max(0.0, spell.peak - kParams.jobs.sum_for_spell)) return;
  if (spell.is_sure()) {
    last_ = spell.cost;
    normal_log_us_ = spell.normal_log_us;
  }
  spell_.reset();
}

std::optional<SlowSpell::Cost> SlowSpell::cost() const {
  return spell_ && spell_->is_sure() ? spell_->cost : last_;
}

}  // namespace graylink
