#pragma once

#include <array>
#include <optional>

#include "verbs/datagram_port.hpp"

namespace graylink::verbs {

// Times the trains that arrive on one flow, by the receiver's clock alone. Packets that are sent
// back to back arrive as far apart as the slowest link of their path takes to send one.
class TrainTimer {
 public:
  // Returns the spacing of a train that this packet completes. One that lost a packet, or that
  // came out of order, has none.
  std::optional<std::chrono::nanoseconds> add(const DatagramPort::Arrival& packet,
                                              const std::optional<NicClock>& clock);

 private:
  uint32_t sequence_ = 0;
  uint8_t arrived_ = 0;
  Time first_time_;
  uint64_t first_ticks_ = 0;
  std::array<float, kTrainPackets> offsets_ns_{};
};

}  // namespace graylink::verbs
