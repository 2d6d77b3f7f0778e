#pragma once

#include <algorithm>
#include <array>

#include "core/records/record.hpp"

namespace graylink {

struct NoiseProfile;

// All that inference needs of a flow's observations, in a fixed size. Tallies add up.
struct Tally {
  double sent = 0;
  float lost = 0;
  float lost_forward = 0;
  float lost_return = 0;
  float lost_in_outages = 0;  // in runs, or in intervals when most of the flow was lost

  float timed = 0;         // round trips sampled
  float low_us = 0;        // a low quantile of them, which queues and busy CPUs rarely move
  float spread_us = 0;     // from there to their median
  float late = 0;          // how many were well above the low quantile
  float late_us = 0;       // and by how much, typically
  float responder_us = 0;  // the median of the responder's own time; 0 if unknown
  float prober_us = 0;     // and of the prober's
  // The closest spacing of a train, out and back; 0 if there was none.
  std::array<float, 2> train_us{};
  uint16_t trains = 0;  // each way

  bool knows_direction = true;  // whether every observation had lost_forward and lost_return
  bool software_clock = false;

  static Tally of(const Observation& observation);

  bool empty() const { return sent == 0 && timed == 0; }

  const NoiseProfile& noise() const;

  // What the round trips wait beyond the fastest. A queue that is full for only a part of the time
  // moves no median, and makes many packets late; by software stamps, so does a busy CPU.
  float waiting_us() const;

  // Whether its fastest round trip is plainly above that of the same flow at another time.
  bool is_slower_than(const Tally& other) const;

  // The same tally, with this share of its packets.
  Tally part(float share) const;

  void add(const Tally& other);
};

// How many slow or lost packets of one would pass unseen in their sum.
float contrast(const Tally& a, const Tally& b);

}  // namespace graylink
