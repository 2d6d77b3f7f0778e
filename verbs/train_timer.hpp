#pragma once

#include <array>
#include <bitset>
#include <optional>

#include "verbs/datagram_port.hpp"

namespace graylink::verbs {

// Times the trains that arrive on one flow, by the receiver's clock alone. Packets that are sent
// back to back arrive as far apart as the slowest link of their path takes to send one.
class TrainTimer {
 public:
  // Returns the spacing of a train that this packet completes. One that lost a packet has none,
  // and by a NIC's clock neither has one that came out of order.
  std::optional<std::chrono::nanoseconds> add(const DatagramPort::Arrival& packet,
                                              const std::optional<NicClock>& clock);

 private:
  uint32_t sequence_ = 0;
  std::bitset<kTrainPackets> arrived_;  // by position
  Time first_time_;
  uint64_t first_ticks_ = 0;
  std::array<float, kTrainPackets> offsets_ns_{};
};

}  // namespace graylink::verbs
