#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace graylink {

// Time in tenths of a second, from an origin that the owner of a series chooses.
using Tick = int32_t;
constexpr Tick kTicksPerSecond = 10;

// The ticks from `begin` up to, but without, `end`.
struct TimeSpan {
  Tick begin = 0;
  Tick end = 0;

  Tick length() const { return end - begin; }
};

// The sum of what was observed from one tick to another.
template <class Sum>
struct Slice {
  Tick first = 0;
  Tick last = 0;
  Sum sum;

  Tick middle() const { return first + (last - first) / 2; }
};

// How a series stays small: by joining neighbours evenly, or the old ones first.
struct Retention {
  size_t most_slices = 0;
  bool favours_recent = false;
};

// Sums over time in a bounded number of slices, in order.
template <class Sum>
class Series {
 public:
  static constexpr Tick kGrain = 4;  // what is closer in time than this shares a slice

  std::span<const Slice<Sum>> slices() const { return slices_; }

  void add(Tick when, const Sum& sum, Retention retention) {
    add(when, sum, retention, [](const Sum&, const Sum&) { return 0.0F; });
  }

  // `contrast` counts the packets whose difference would be lost in a sum of two. Slices that
  // differ are joined last, so a brief change outlasts any length of steady time around it.
  template <class Contrast>
  void add(Tick when, const Sum& sum, Retention retention, Contrast contrast) {
    while (slices_.size() >= retention.most_slices && !has_slice_at(when))
      join_two(retention, contrast);
    const auto next = first_after(when);
    if (has_slice_at(when)) {
      Slice<Sum>& slice = *std::prev(next);
      slice.last = std::max(slice.last, when);
      slice.sum.add(sum);
      return;
    }
    const auto position = next - slices_.begin();
    if (slices_.size() == slices_.capacity()) {
      slices_.reserve(std::min(retention.most_slices, 3 * slices_.size() + 1));
    }
    slices_.insert(slices_.begin() + position, {when, when, sum});
  }

  // Drops the slices that ended before a time, and shows each to `leave` first.
  template <class Leave>
  void forget_before(Tick when, Leave leave) {
    auto kept = slices_.begin();
    for (; kept != slices_.end() && kept->last < when; ++kept) leave(kept->sum);
    slices_.erase(slices_.begin(), kept);
  }

  void forget_since(Tick when) {
    while (!slices_.empty() && slices_.back().last >= when) slices_.pop_back();
  }

  void move_by(Tick ticks) {
    for (Slice<Sum>& slice : slices_) {
      slice.first += ticks;
      slice.last += ticks;
    }
  }

 private:
  auto first_after(Tick when) {
    auto next = slices_.end();
    while (next != slices_.begin() && std::prev(next)->first > when) --next;
    return next;
  }

  bool has_slice_at(Tick when) {
    const auto next = first_after(when);
    return next != slices_.begin() &&
           when <= std::max(std::prev(next)->last, std::prev(next)->first + kGrain);
  }

  template <class Contrast>
  void join_two(Retention retention, Contrast contrast) {
    constexpr float kCostOfEvenSpan = 0.1F;  // in packets
    constexpr size_t kGrowing = 3;  // the newest slices, where a change may have just begun
    const float even = static_cast<float>(slices_.back().last - slices_.front().first + 1) /
                       static_cast<float>(slices_.size());
    size_t best = 0;
    float least = std::numeric_limits<float>::max();
    for (size_t i = 0; i + 1 < slices_.size(); ++i) {
      const Tick age = retention.favours_recent ? slices_.back().last - slices_[i + 1].last : 0;
      const float span = static_cast<float>(slices_[i + 1].last - slices_[i].first) /
                         static_cast<float>(age + 1) / even;
      float cost = kCostOfEvenSpan * span * span;
      if (cost >= least) continue;
      const float hidden = contrast(slices_[i].sum, slices_[i + 1].sum);
      cost += hidden;
      if (cost >= least || (hidden > 0 && i + 1 + kGrowing >= slices_.size())) continue;
      best = i;
      least = cost;
    }
    slices_[best].last = slices_[best + 1].last;
    slices_[best].sum.add(slices_[best + 1].sum);
    slices_.erase(slices_.begin() + static_cast<ptrdiff_t>(best) + 1);
  }

  std::vector<Slice<Sum>> slices_;
};

}  // namespace graylink
