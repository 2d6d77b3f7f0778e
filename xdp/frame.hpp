#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "xdp/shared/packet.h"

namespace graylink::xdp {

constexpr uint32_t kEthernetLink = 1;

// One record of a capture file.
struct Frame {
  std::span<const uint8_t> bytes;
  uint32_t length = 0;  // before the snap length cut it
  uint32_t link_type = kEthernetLink;
  int64_t time_ns = 0;
};

bool is_known_link_type(uint32_t link_type);

// Reads any bytes safely. What it cannot make out is kOtherFrame.
Packet parse_frame(const Frame& frame);

// Whether a Linux cooked capture says that its own host sent the frame.
bool is_outgoing(const Frame& frame);

std::string to_string(const Address& address);
std::optional<Address> parse_address(const std::string& text);

inline bool operator==(const Address& a, const Address& b) {
  return address_difference(&a, &b) == 0;
}

inline bool operator==(const FlowKey& a, const FlowKey& b) {
  return same_key(&a, &b);
}

struct FlowKeyHash {
  size_t operator()(const FlowKey& key) const {
    const uint64_t hash = hash_of_key(&key);
    return hash ^ hash >> 32;
  }
};

}  // namespace graylink::xdp
