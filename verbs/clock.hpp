#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace graylink::verbs {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// A NIC's free-running counter, which stamps its completions.
struct NicClock {
  uint64_t khz = 0;
  uint64_t mask = 0;  // the counter wraps after this value

  // Negative if `to` is a little before `from`.
  std::chrono::nanoseconds between(uint64_t from, uint64_t to) const {
    const uint64_t forward = (to - from) & mask;
    const double ticks = forward <= mask / 2 ? static_cast<double>(forward)
                                             : -static_cast<double>((from - to) & mask);
    const double nanoseconds = ticks * 1e6 / static_cast<double>(khz);
    return std::chrono::nanoseconds(std::llround(std::clamp(nanoseconds, -1e18, 1e18)));
  }
};

}  // namespace graylink::verbs
