#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/util/random.hpp"

namespace graylink::xdp {

// A fair sample of a stream of times, of bounded size.
class Samples {
 public:
  static constexpr size_t kMost = 128;

  // Reservoir sampling, with choices that depend only on the position, so a replay repeats them.
  void add(double us) {
    const uint64_t slot = ++seen_ <= kMost ? kept_.size() : mix(seen_) % seen_;
    if (seen_ <= kMost) kept_.emplace_back();
    if (slot < kMost) kept_[slot] = static_cast<float>(us);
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
