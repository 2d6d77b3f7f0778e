#include "sim/rng.hpp"

#include <algorithm>
#include <numbers>

namespace graylink::sim {

double Rng::normal() {
  const double radius = std::sqrt(exponential(2));
  return radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

uint64_t Rng::binomial(uint64_t trials, double p) {
  constexpr double kNearlyNormal = 200;
  const double rarer = std::min(p, 1 - p);
  const auto n = static_cast<double>(trials);
  uint64_t count = 0;
  if (n * rarer > kNearlyNormal) {
    const double drawn = n * rarer + std::sqrt(n * rarer * (1 - rarer)) * normal();
    count = static_cast<uint64_t>(std::clamp(std::round(drawn), 0.0, n));
  } else if (double left = uniform(); left > 1 - n * rarer) {  // else it is 0, as most are
    double mass = std::exp(n * std::log1p(-rarer));
    while (left > mass && count < trials && mass > 0) {
      left -= mass;
      const auto k = static_cast<double>(count++);
      mass *= (n - k) / (k + 1) * rarer / (1 - rarer);
    }
  }
  return p > 0.5 ? trials - count : count;
}

uint64_t Rng::poisson(double mean) {
  constexpr uint64_t kTrials = uint64_t{1} << 50;
  return binomial(kTrials, mean / static_cast<double>(kTrials));
}

}  // namespace graylink::sim
