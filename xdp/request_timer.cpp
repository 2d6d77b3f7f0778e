#include "xdp/request_timer.hpp"

#include <algorithm>
#include <utility>

namespace graylink::xdp {
namespace {

constexpr double kRoundTripsInATimeout = 16;

constexpr size_t kMaxInFlight = 1024;
constexpr size_t kMaxUnanswered = 64;  // the capture may not show this flow's replies at all

}  // namespace

void RequestTimer::sent(const Packet& request, const Requests& state, int64_t now) {
  // After a gap, this may be the end of another message than the one that began.
  if (psn_diff(request.psn, std::exchange(next_psn_, state.end)) != 0) message_began_at_.reset();
  if (request.traits & kFirst) message_began_at_ = now;
  if (!(request.traits & (kWantsReply | kLast))) return;

  if (!state.answered && in_flight_.size() - oldest_ >= kMaxUnanswered) ++oldest_;
  if (in_flight_.size() - oldest_ >= kMaxInFlight) return;
  if (oldest_ > in_flight_.size() / 2) {
    in_flight_.erase(in_flight_.begin(), in_flight_.begin() + static_cast<ptrdiff_t>(oldest_));
    oldest_ = 0;
  }
  in_flight_.push_back({.sent_at = now,
                        .message_began_at = request.traits & kLast
                                                ? std::exchange(message_began_at_, std::nullopt)
                                                : std::nullopt,
                        .psn = request.psn,
                        .payload_bytes = request.payload_bytes,
                        .traits = request.traits});
}

void RequestTimer::answered(const Packet& reply, int64_t now) {
  for (; oldest_ < in_flight_.size(); ++oldest_) {
    const InFlight& request = in_flight_[oldest_];
    const int32_t beyond = psn_diff(reply.psn, request.psn);
    if (beyond < 0) return;
    // A coalesced ACK also covers earlier requests, but gives a round trip only for the PSN it
    // carries.
    if (beyond == 0 && request.traits & kWantsReply) {
      timing_.add_round_trip(now - request.sent_at,
                             std::max(request.payload_bytes, reply.payload_bytes), reply.ttl);
      const double patience_ns = kRoundTripsInATimeout * 1e3 * timing_.round_trips().least;
      timeout_ns_ =
          static_cast<int64_t>(std::clamp<double>(patience_ns, kMinTimeoutNs, kMaxTimeoutNs));
    }
    const bool is_latest =
        oldest_ + 1 == in_flight_.size() || psn_diff(reply.psn, in_flight_[oldest_ + 1].psn) < 0;
    const bool is_its_response = request.traits & kFetch && reply.traits & kResponse && is_latest;
    if (is_its_response && !(reply.traits & kLast)) return;
    if (request.message_began_at && (is_its_response || !(request.traits & kFetch))) {
      timing_.add_completion(now - *request.message_began_at, reply.ttl);
    }
  }
}

void RequestTimer::abandon() {
  in_flight_.clear();
  oldest_ = 0;
  message_began_at_.reset();
}

}  // namespace graylink::xdp
