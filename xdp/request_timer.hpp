#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xdp/shared/flow.h"
#include "xdp/timing.hpp"

namespace graylink::xdp {

// Times every request of one flow against its reply. The XDP program uses a SampleTimer instead.
class RequestTimer {
 public:
  // The time thresholds for this flow's packets, given its round trips so far.
  PacketTime packet_time(int64_t now) const {
    return {.now = now, .duplicate_window = kDuplicateWindowNs, .timeout = timeout_ns_};
  }

  // Takes a new request, and the flow's state after it.
  void sent(const Packet& request, const Requests& state, int64_t now);

  void answered(const Packet& reply, int64_t now);

  // After a NAK or a resend, a reply might answer either copy of what is in flight.
  void abandon();

  const Timing& timing() const { return timing_; }

 private:
  static constexpr int64_t kDuplicateWindowNs = 100'000;
  static constexpr int64_t kMinTimeoutNs = 500'000;
  static constexpr int64_t kMaxTimeoutNs = 8'000'000;

  struct InFlight {
    int64_t sent_at = 0;
    std::optional<int64_t> message_began_at;  // if this ends a message whose start was seen
    uint32_t psn = 0;
    uint32_t payload_bytes = 0;
    uint16_t traits = 0;
  };

  int64_t timeout_ns_ = kMinTimeoutNs;
  // A queue, whose front is at `oldest_`.
  std::vector<InFlight> in_flight_;
  size_t oldest_ = 0;
  std::optional<int64_t> message_began_at_;
  uint32_t next_psn_ = 0;
  Timing timing_;
};

}  // namespace graylink::xdp
