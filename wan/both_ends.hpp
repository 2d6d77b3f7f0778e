#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "wan/sites.hpp"

// Claims cannot pair a connection's two ends behind a NAT gateway. Both still agree on the address
// and the port that accepted, so the bytes that the accepting end reports with no claim count only
// beyond those that the connecting ends reported.
namespace graylink::wan {

struct Endpoint {
  std::string address;
  int64_t port = 0;
  SitePair direction;

  auto operator<=>(const Endpoint&) const = default;
};

// An endpoint's bytes in one slot.
struct EndCounts {
  int64_t opened = 0;     // as reported by the connecting ends
  int64_t accepted = 0;   // as reported by the accepting end
  int64_t unclaimed = 0;  // the part of that which no claim covers
};

using EndpointCounts = std::map<Endpoint, std::map<int64_t, EndCounts>>;

// For each endpoint and slot, the share of the unclaimed bytes that the other end reported too, if
// any.
std::map<std::pair<Endpoint, int64_t>, double> repeated_shares(const EndpointCounts& counts,
                                                               int64_t slot_s);

}  // namespace graylink::wan
