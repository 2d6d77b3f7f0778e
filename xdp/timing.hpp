#pragma once

#include <array>
#include <cstdint>

#include "xdp/samples.hpp"

namespace graylink::xdp {

// A stream of times in microseconds: its exact count and extremes, and a sample of the rest.
struct Times {
  uint64_t count = 0;
  double least = 0;
  double most = 0;
  Samples samples;

  void add(double us);
};

// A longer packet takes longer on every link, so only times of like sizes are compared.
constexpr std::array<uint32_t, 4> kSizeClasses{64, 256, 1024, 4096};
size_t size_class_of(uint64_t payload_bytes);

// The times of one flow's requests, as the point of capture saw them.
class Timing {
 public:
  // `reply_ttl` tells how far the reply had come. If a mirror turns out to show replies nearer the
  // requester as well, the shorter round trips that were timed until then are discarded.
  void add_round_trip(int64_t ns, uint32_t payload_bytes, uint8_t reply_ttl);
  void add_completion(int64_t ns, uint8_t reply_ttl);

  const Times& round_trips() const { return round_trips_; }
  const Samples& round_trips(size_t size_class) const { return by_size_.at(size_class); }
  const Times& completions() const { return completions_; }

 private:
  void follow(uint8_t reply_ttl);

  Times round_trips_;
  std::array<Samples, kSizeClasses.size()> by_size_;
  Times completions_;
  uint8_t least_reply_ttl_ = UINT8_MAX;
};

}  // namespace graylink::xdp
