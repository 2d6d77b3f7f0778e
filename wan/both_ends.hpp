#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "wan/sites.hpp"

// Claims cannot pair a connection's two ends behind a NAT gateway. Both still agree on the address
// and the port that accepted, so the bytes that the accepting end tells without a claim count only
// beyond those that the openers told.
namespace graylink::wan {

struct Endpoint {
  std::string address;
  int64_t port = 0;
  SitePair direction;

  auto operator<=>(const Endpoint&) const = default;
};

// An endpoint's bytes in one slot.
struct EndCounts {
  int64_t opened = 0;     // by the word of the ends that opened the connections
  int64_t accepted = 0;   // by its own
  int64_t unclaimed = 0;  // the part of that which no claim covers
};

using EndpointCounts = std::map<Endpoint, std::map<int64_t, EndCounts>>;

// For each endpoint and slot, the share of the unclaimed bytes that an opener has told too, if any.
std::map<std::pair<Endpoint, int64_t>, double> repeated_shares(const EndpointCounts& counts,
                                                               int64_t slot_s);

}  // namespace graylink::wan
