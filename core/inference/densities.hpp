#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/evidence/flow_table.hpp"

// The probability densities that the likelihoods are built from.
namespace graylink::inference {

// Student's t with four degrees of freedom.
inline double student(double deviation, double variance) {
  const double base = 1 + deviation * deviation / (4 * variance);
  return 0.375 / (base * base * std::sqrt(base * variance));
}

// The same in two dimensions.
inline double student(const BySize<double>& deviation, const BySize<double>& variance,
                      double covariance) {
  const auto [x, y] = deviation;
  const double determinant = variance[0] * variance[1] - covariance * covariance;
  const double base =
      1 + (x * x * variance[1] - 2 * x * y * covariance + y * y * variance[0]) / (4 * determinant);
  return 1 / (2 * std::numbers::pi * std::sqrt(determinant) * base * base * base);
}

// Stirling's series without its constant, which is good to 1e-5 from 6 up.
inline double log_gamma(double x) {
  double product = 1;
  while (x < 6) product *= std::exchange(x, x + 1);
  return (x - 0.5) * std::log(x) - x + 1 / (12 * x) - (product == 1 ? 0 : std::log(product));
}

// log(Γ(x + n) / Γ(x)). Most calls have x far above n, where one logarithm is as good to 1e-4.
inline double log_rising(double x, double n) {
  if (n == 0) return 0;
  return n == 1 || n * n * n < 2e-3 * x * x ? n * std::log(x + (n - 1) / 2)
                                            : log_gamma(x + n) - log_gamma(x);
}

// Without the binomial coefficient, which is the same under every hypothesis.
inline double log_beta_binomial(double sent, double lost, double a, double b) {
  if (sent == 0) return 0;
  return log_rising(a, lost) + log_rising(b, a) -
         log_rising(b + std::max(0.0, sent - lost), a + lost);
}

// How much better `seen` events fit a Poisson rate of their own than the expected one.
inline double poisson_gain(double seen, double expected) {
  return seen > expected ? seen * std::log(seen / expected) - (seen - expected) : 0;
}

}  // namespace graylink::inference
