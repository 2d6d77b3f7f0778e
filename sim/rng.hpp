#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace graylink::sim {

// Well-spread bits from a few numbers.
constexpr uint64_t hash_of(std::initializer_list<uint64_t> parts) {
  uint64_t hash = 0x243F6A8885A308D3;
  for (const uint64_t part : parts) {
    hash = (hash ^ part) * 0xFF51AFD7ED558CCD;
    hash = (hash ^ hash >> 33) * 0xC4CEB9FE1A85EC53;
    hash ^= hash >> 29;
  }
  return hash;
}

constexpr double fraction_of(uint64_t bits) {
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

// Each part of the simulator has its own random stream, so adding a fault does not change the
// fabric.
enum class Stream : uint8_t { choices, fabric, faults, traffic, wire, counters, job, trains };

// Seeded random numbers (xoroshiro128++). The standard library's distributions differ by vendor.
class Rng {
 public:
  Rng(uint64_t seed, Stream stream)
      : a_(hash_of({seed, static_cast<uint64_t>(stream)})), b_(hash_of({a_}) | 1) {}

  uint64_t bits() {
    const uint64_t result = std::rotl(a_ + b_, 17) + a_;
    b_ ^= a_;
    a_ = std::rotl(a_, 49) ^ b_ ^ b_ << 21;
    b_ = std::rotl(b_, 28);
    return result;
  }

  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * fraction_of(bits());
  }
  double log_uniform(double low, double high) { return low * std::pow(high / low, uniform()); }
  bool chance(double p) { return uniform() < p; }
  size_t below(size_t bound) { return bits() % bound; }
  double exponential(double mean) { return -mean * std::log(1 - uniform()); }
  double pareto(double least, double shape) { return least * std::pow(1 - uniform(), -1 / shape); }
  double normal();
  uint64_t binomial(uint64_t trials, double p);
  uint64_t poisson(double mean);

  template <class Items>
  auto pick(const Items& items) {
    return items[below(items.size())];
  }

 private:
  uint64_t a_;
  uint64_t b_;
};

}  // namespace graylink::sim
