#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/util/random.hpp"

namespace graylink::xdp {

// A uniform sample of a stream of times, of bounded size.
class Samples {
 public:
  static constexpr size_t kMax = 128;

  // Reservoir sampling, with choices that depend only on the position, so a replay repeats them.
  void add(double us) {
    const uint64_t slot = ++seen_ <= kMax ? kept_.size() : mix(seen_) % seen_;
    if (seen_ <= kMax) kept_.emplace_back();
    if (slot < kMax) kept_[slot] = static_cast<float>(us);
  }

  bool empty() const { return kept_.empty(); }
  size_t size() const { return kept_.size(); }

  std::vector<double> sorted() const {
    std::vector<double> values(kept_.begin(), kept_.end());
    std::ranges::sort(values);
    return values;
  }

 private:
  std::vector<float> kept_;
  uint64_t seen_ = 0;
};

}  // namespace graylink::xdp
