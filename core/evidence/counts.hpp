#pragma once

#include <algorithm>
#include <array>

#include "core/records/port_record.hpp"

namespace graylink {

// What a port counted, in a fixed size. Counts add up.
struct Counts {
  std::array<float, kCountKinds> values{};
  float seconds = 0;   // 0 if the records did not say
  uint64_t known = 0;  // a bit for each count that the port has

  static Counts of(const PortRecord& record) {
    Counts counts{.seconds = static_cast<float>(record.interval_s.value_or(0))};
    for (const auto& [count, value] : record.counts) {
      counts.values[static_cast<size_t>(count)] = static_cast<float>(value);
      counts.known |= uint64_t{1} << static_cast<size_t>(count);
    }
    return counts;
  }

  double operator[](Count count) const { return values[static_cast<size_t>(count)]; }
  bool has(Count count) const { return (known >> static_cast<size_t>(count) & 1) != 0; }

  // All that arrived, which is what damage is a share of.
  double frames() const { return std::max((*this)[Count::rx_frames], (*this)[Count::rx_packets]); }

  void add(const Counts& other) {
    for (size_t i = 0; i < kCountKinds; ++i) values[i] += other.values[i];
    seconds += other.seconds;
    known |= other.known;
  }
};
static_assert(kCountKinds <= 64);

}  // namespace graylink
