#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace graylink::verbs {

// The port by which a packet entered a router, from the extensions of its ICMP reply (RFC 4884 and
// RFC 5837): a bundle's member before the bundle, by name, else by address, else by ifIndex.
// Empty if they name none or are damaged.
std::string incoming_port(std::span<const uint8_t> extensions);

}  // namespace graylink::verbs
