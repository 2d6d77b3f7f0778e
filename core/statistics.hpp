#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace graylink {

// The quantile of sorted values, interpolated; 0 if there are none.
inline double quantile(std::span<const double> sorted, double q) {
  if (sorted.empty()) return 0;
  const double position = q * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   position - static_cast<double>(below));
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return quantile(values, 0.5);
}

// log(exp(a) + exp(b)), without overflow.
inline double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low < high - 37 || std::isinf(low) ? high : high + std::log1p(std::exp(low - high));
}

}  // namespace graylink
