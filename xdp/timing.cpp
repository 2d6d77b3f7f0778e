#include "xdp/timing.hpp"

#include <algorithm>

namespace graylink::xdp {

void Times::add(double us) {
  least = count == 0 ? us : std::min(least, us);
  most = std::max(most, us);
  ++count;
  samples.add(us);
}

size_t size_class_of(uint64_t payload_bytes) {
  const auto* fit = std::lower_bound(kSizeClasses.begin(), kSizeClasses.end() - 1, payload_bytes);
  return fit - kSizeClasses.begin();
}

void Timing::add_round_trip(int64_t ns, uint32_t payload_bytes, uint8_t reply_ttl) {
  if (ns < 0) return;  // a capture's clock can step back
  follow(reply_ttl);
  const double us = static_cast<double>(ns) / 1e3;
  round_trips_.add(us);
  by_size_.at(size_class_of(payload_bytes)).add(us);
}

void Timing::add_completion(int64_t ns, uint8_t reply_ttl) {
  if (ns < 0) return;
  follow(reply_ttl);
  completions_.add(static_cast<double>(ns) / 1e3);
}

void Timing::follow(uint8_t reply_ttl) {
  if (reply_ttl >= least_reply_ttl_) return;
  *this = {};
  least_reply_ttl_ = reply_ttl;
}

}  // namespace graylink::xdp
