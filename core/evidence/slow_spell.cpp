#include "core/evidence/slow_spell.hpp"

#include <algorithm>
#include <cmath>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kLatestIntervals = 30;
constexpr double kWeightOfAnInterval = 0.2;

}  // namespace

void Progress::add(double seconds, double bytes) {
  seconds_ += seconds;
  bytes_ += bytes;
  if (latest_.size() == kLatestIntervals) latest_.pop_front();
  latest_.push_back(static_cast<float>(bytes / seconds));
}

double Progress::usual_bytes_per_s() const {
  return latest_.size() < kParams.jobs.min_intervals ? 0 : median({latest_.begin(), latest_.end()});
}

double SlowSpell::Cost::lost_s() const {
  return seconds * std::max(0.0, 1 - during_bytes_per_s / before_bytes_per_s);
}

void SlowSpell::add(double us, const Progress& progress) {
  if (start_) {
    if (us > kParams.jobs.recovered_ratio * normal_us_) return;
    if (const auto ended = present_cost(progress)) last_ = ended;
    start_.reset();
  }
  const bool is_slow = normal_us_ > 0 && us > kParams.jobs.slowed_ratio * normal_us_;
  if (const double before = is_slow ? progress.usual_bytes_per_s() : 0; before > 0) {
    start_ = {progress.seconds(), progress.bytes(), before};
  } else {
    normal_us_ = normal_us_ == 0 ? us : std::lerp(normal_us_, us, kWeightOfAnInterval);
  }
}

std::optional<SlowSpell::Cost> SlowSpell::present_cost(const Progress& progress) const {
  if (!start_) return std::nullopt;
  const double seconds = progress.seconds() - start_->seconds;
  if (seconds < kParams.jobs.min_spell_s) return std::nullopt;
  return Cost{start_->bytes_per_s, (progress.bytes() - start_->bytes) / seconds, seconds};
}

std::optional<SlowSpell::Cost> SlowSpell::cost(const Progress& progress) const {
  const std::optional<Cost> present = present_cost(progress);
  return present ? present : last_;
}

}  // namespace graylink
