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
  if (values.empty()) return 0;
  const auto middle = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return values.size() % 2 == 1 ? *middle
                                : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

// Where values lie and how far apart, as a normal distribution's mean and deviation would say if
// there were no outliers.
struct Spread {
  double centre = 0;
  double scale = 0;
};

inline Spread spread_of(std::vector<double> values) {
  const double centre = median(values);
  const double small_sample = 1 + 2 / std::max(1.0, static_cast<double>(values.size()));
  for (double& value : values) value = std::abs(value - centre);
  return {centre, 1.4826 * small_sample * median(std::move(values))};
}

inline double to_two_digits(double value) {
  if (value <= 0) return 0;
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return std::round(value / unit) * unit;
}

// log(exp(a) + exp(b)), without overflow.
inline double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low < high - 37 || std::isinf(low) ? high : high + std::log1p(std::exp(low - high));
}

// Independent errors together. std::hypot would need glibc 2.35.
double in_quadrature(auto... errors) {
  return std::sqrt(((errors * errors) + ...));
}

}  // namespace graylink
