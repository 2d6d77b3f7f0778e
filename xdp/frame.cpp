#include "xdp/frame.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <arpa/inet.h>

#include "xdp/shared/parser.h"

namespace graylink::xdp {
namespace {

// From tcpdump.org's list of link-layer header types.
enum LinkType : uint32_t {
  kBsdLoopback = 0,
  kRawIpOfLibpcap = 12,  // what libpcap calls kRawIp once it has read a file
  kRawIp = 101,
  kOpenBsdLoopback = 108,
  kLinuxCooked = 113,
  kErf = 197,
  kRawIpv4 = 228,
  kRawIpv6 = 229,
  kNativeInfiniband = 247,
  kLinuxCooked2 = 276,
};

using Bytes = std::span<const uint8_t>;

constexpr uint32_t kNothing = 0;
constexpr uint32_t kInfinibandLayer = 1;  // no EtherType is this low

Layer bare_ip(Bytes bytes, uint32_t offset) {
  return {offset, offset < bytes.size() ? ip_version_type(bytes[offset]) : kNothing};
}

Layer cooked(Bytes bytes, uint32_t header_bytes, size_t protocol_at) {
  return {header_bytes, header_bytes <= bytes.size() ? load16(&bytes[protocol_at]) : kNothing};
}

// Endace's record format, which is how ibdump saves InfiniBand.
Layer erf(Bytes bytes) {
  constexpr uint8_t kMoreHeaders = 0x80;
  constexpr std::array kEthernetTypes{2, 11, 16, 20};
  constexpr std::array kInfinibandTypes{21, 25};
  uint32_t offset = 16;
  if (bytes.size() < offset) return {};
  const int type = bytes[8] & ~kMoreHeaders;
  if (std::ranges::count(kInfinibandTypes, type) != 0) return {0, kInfinibandLayer};
  if (std::ranges::count(kEthernetTypes, type) == 0) return {};
  for (bool more = bytes[8] & kMoreHeaders; more && offset < bytes.size(); offset += 8) {
    more = bytes[offset] & kMoreHeaders;
  }
  return {offset + 2, kEtherBridged};
}

std::optional<Layer> first_layer(uint32_t link_type, Bytes bytes) {
  switch (link_type) {
    case kEthernetLink:
      return Layer{0, kEtherBridged};
    case kLinuxCooked:
      return cooked(bytes, 16, 14);
    case kLinuxCooked2:
      return cooked(bytes, 20, 0);
    case kRawIp:
    case kRawIpOfLibpcap:
    case kRawIpv4:
    case kRawIpv6:
      return bare_ip(bytes, 0);
    case kBsdLoopback:
    case kOpenBsdLoopback:
      return bare_ip(bytes, 4);
    case kErf:
      return erf(bytes);
    case kNativeInfiniband:
      return Layer{0, kInfinibandLayer};
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_known_link_type(uint32_t link_type) {
  return first_layer(link_type, {}).has_value();
}

Packet parse_frame(const Frame& frame) {
  Packet packet{};
  Layer layer{0, kEtherBridged};
  if (frame.link_type != kEthernetLink) {
    layer = first_layer(frame.link_type, frame.bytes).value_or(Layer{});
  }
  if (layer.type == kInfinibandLayer) packet.kind = kInfiniband;
  if (frame.bytes.empty()) return packet;
  const uint8_t* start = frame.bytes.data();
  for (int depth = 0; depth < kMaxLayers; ++depth) {
    if (!parse_layer(start, start + frame.bytes.size(), frame.length, &layer, &packet)) break;
  }
  return packet;
}

bool is_outgoing(const Frame& frame) {
  constexpr uint8_t kSentByUs = 4;
  if (frame.bytes.size() < 16) return false;
  return (frame.link_type == kLinuxCooked && frame.bytes[1] == kSentByUs) ||
         (frame.link_type == kLinuxCooked2 && frame.bytes[10] == kSentByUs);
}

std::string to_string(const Address& address) {
  in6_addr ip{};
  std::memcpy(&ip, &address, sizeof ip);
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (IN6_IS_ADDR_V4MAPPED(&ip)) {
    inet_ntop(AF_INET, &ip.s6_addr[12], text.data(), text.size());
  } else {
    inet_ntop(AF_INET6, &ip, text.data(), text.size());
  }
  return text.data();
}

std::optional<Address> parse_address(const std::string& text) {
  const std::string ipv6 = text.find(':') == std::string::npos ? "::ffff:" + text : text;
  Address address{};
  if (inet_pton(AF_INET6, ipv6.c_str(), &address) != 1) return std::nullopt;
  return address;
}

}  // namespace graylink::xdp
