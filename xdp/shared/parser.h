// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Finds RoCE v2 in a frame, one layer of tunnel at a time. The verifier can then check the code
// for a layer once, and not once for every way of nesting layers.
#pragma once

#include "xdp/shared/transport_parser.h"

SHARED_BEGIN

enum {
  kMaxLayers = 3,  // enough for a remote mirror of VXLAN
  kMaxLayerOffset = 511,
  kMaxVlanTags = 3,
  kMaxIpv6Options = 2,
  kEthernetBytes = 14,
  kUdpBytes = 8,
  kVxlanBytes = 8,
  kRocePort = 4791,
};

enum EtherType {
  kEtherIpv4 = 0x0800,
  kEtherErspan3 = 0x22eb,
  kEtherBridged = 0x6558,  // a whole Ethernet frame
  kEtherVlan = 0x8100,
  kEtherIpv6 = 0x86dd,
  kEtherMacControl = 0x8808,
  kEtherQinq = 0x88a8,
  kEtherErspan2 = 0x88be,
  kEtherRoceV1 = 0x8915,
  kEtherOldQinq = 0x9100,
};

enum IpProtocol { kIpNone = 59, kIpUdp = 17, kIpGre = 47 };

// Where a layer starts, and the EtherType of what is there.
struct Layer {
  uint32_t offset;
  uint32_t type;
};

struct Cursor {
  const uint8_t* at;
  const uint8_t* end;
};

SHARED_FN uint16_t ip_version_type(uint8_t first_byte) {
  return first_byte >> 4 == 6 ? kEtherIpv6 : kEtherIpv4;
}

SHARED_FN void load_ipv4(const uint8_t* at, struct Address* address) {
  uint32_t bytes;
  LOAD(bytes, at);
  address->words[0] = 0;
  address->words[1] =
      IS_LITTLE_ENDIAN ? (uint64_t)bytes << 32 | 0xffff0000 : 0xffffULL << 32 | bytes;
}

// Each IP parser adds the length that its header claims to `wire_bytes`, and returns the protocol.
SHARED_FN uint8_t parse_ipv4(struct Cursor* cursor, struct Packet* packet) {
  const uint8_t* ip = cursor->at;
  if (!HOLDS(ip, 20, cursor->end)) return kIpNone;
  const bool is_later_fragment = (load16(ip + 6) & 0x1fff) != 0;
  if (ip[0] >> 4 != 4 || (ip[0] & 15) < 5 || is_later_fragment) return kIpNone;
  packet->tos = ip[1];
  packet->wire_bytes += load16(ip + 2);
  packet->ip_id = load16(ip + 4);
  packet->ttl = ip[8];
  load_ipv4(ip + 12, &packet->key.src);
  load_ipv4(ip + 16, &packet->key.dst);
  cursor->at += (size_t)(ip[0] & 15) * 4;
  return ip[9];
}

SHARED_FN uint8_t parse_ipv6(struct Cursor* cursor, struct Packet* packet) {
  enum { kHopByHop = 0, kRouting = 43, kDestination = 60 };
  const uint8_t* ip = cursor->at;
  if (!HOLDS(ip, 40, cursor->end) || ip[0] >> 4 != 6) return kIpNone;
  packet->tos = (uint8_t)(load16(ip) >> 4);
  packet->wire_bytes += 40 + load16(ip + 4);
  packet->ip_id = 0;
  packet->ttl = ip[7];
  LOAD(packet->key.src, ip + 8);
  LOAD(packet->key.dst, ip + 24);
  cursor->at += 40;

  uint8_t next = ip[6];
  for (int i = 0; i < kMaxIpv6Options; i++) {
    if (next != kHopByHop && next != kRouting && next != kDestination) break;
    const uint8_t* option = cursor->at;
    if (!HOLDS(option, 8, cursor->end)) return kIpNone;
    next = option[0];
    cursor->at += 8 + (size_t)option[1] * 8;
  }
  return next;
}

// Steps over GRE and any ERSPAN header. Returns the EtherType of what follows, or 0.
SHARED_FN uint16_t parse_gre(struct Cursor* cursor) {
  enum { kRoutingOrVersion = 0x4007, kSequenced = 0x1000, kIpFrameType = 2 };
  const uint8_t* gre = cursor->at;
  if (!HOLDS(gre, 4, cursor->end) || load16(gre) & kRoutingOrVersion) return 0;
  const uint16_t type = load16(gre + 2);
  const size_t optional_words = (gre[0] >> 7) + (gre[0] >> 5 & 1) + (gre[0] >> 4 & 1);
  cursor->at += 4 + 4 * optional_words;

  if (type == kEtherErspan2) {
    if (load16(gre) & kSequenced) cursor->at += 8;  // type I has neither number nor header
    return kEtherBridged;
  }
  if (type != kEtherErspan3) return type;
  const uint8_t* erspan = cursor->at;
  if (!HOLDS(erspan, 12, cursor->end)) return 0;
  cursor->at += 12 + 8 * (size_t)(erspan[11] & 1);  // the platform's subheader
  if ((erspan[10] >> 2 & 31) != kIpFrameType) return kEtherBridged;
  return HOLDS(cursor->at, 1, cursor->end) ? ip_version_type(cursor->at[0]) : 0;
}

// Returns the EtherType of what a tunnel carries, or 0 if this is no tunnel.
SHARED_FN uint16_t parse_udp(struct Cursor* cursor, struct Packet* packet) {
  enum { kVxlanPort = 4789, kLinuxVxlanPort = 8472, kHasVni = 0x08 };
  const uint8_t* udp = cursor->at;
  if (!HOLDS(udp, kUdpBytes, cursor->end)) return 0;
  const uint16_t port = load16(udp + 2);
  if (USUALLY(port == kRocePort)) {
    const uint32_t length = load16(udp + 4);
    packet->sport = load16(udp);
    parse_transport(udp + kUdpBytes, cursor->end, length < kUdpBytes ? 0 : length - kUdpBytes,
                    packet);
    return 0;
  }
  if (port != kVxlanPort && port != kLinuxVxlanPort) return 0;
  if (!HOLDS(udp, kUdpBytes + kVxlanBytes, cursor->end) || !(udp[8] & kHasVni)) return 0;
  packet->key.vni = load32(udp + 12) >> 8;
  cursor->at += kUdpBytes + kVxlanBytes;
  return kEtherBridged;
}

SHARED_FN void parse_mac_control(const struct Cursor* cursor, struct Packet* packet) {
  enum { kPauseOpcode = 0x0001, kPfcOpcode = 0x0101 };
  const uint8_t* control = cursor->at;
  if (!HOLDS(control, 2, cursor->end)) return;
  if (load16(control) == kPauseOpcode) packet->kind = kPause;
  if (load16(control) != kPfcOpcode) return;
  packet->kind = kPfc;
  if (!HOLDS(control, 20, cursor->end)) return;
  uint32_t timed = 0;  // a time of zero ends a pause
  for (size_t priority = 0; priority < 8; priority++) {
    timed |= (load16(control + 4 + 2 * priority) + 0xffffU) >> 16 << priority;
  }
  packet->paused_priorities = (uint8_t)(control[3] & timed);
}

// Reads one layer into a packet that starts out zeroed. If the layer is a tunnel, returns true
// and points `layer` at its content. `length` is the frame's before any snap length cut it.
SHARED_FN bool parse_layer(const uint8_t* frame, const uint8_t* end, uint32_t length,
                           struct Layer* layer, struct Packet* packet) {
  const uint32_t offset = layer->offset;
  if (offset > kMaxLayerOffset) return false;
  struct Cursor cursor = {frame + offset, end};
  uint32_t type = layer->type;
  // A frame with its Ethernet header may also have padding or a trailer, which IP does not count.
  const uint32_t framed_bytes = type == kEtherBridged && length > offset ? length - offset : 0;
  if (type == kEtherBridged) {
    if (!HOLDS(cursor.at, kEthernetBytes, end)) return false;
    type = load16(cursor.at + 12);
    cursor.at += kEthernetBytes;
  }
  packet->wire_bytes = kEthernetBytes;
  for (int i = 0; i < kMaxVlanTags && type != kEtherIpv4; i++) {
    if (type != kEtherVlan && type != kEtherQinq && type != kEtherOldQinq) break;
    if (!HOLDS(cursor.at, 4, end)) return false;
    type = load16(cursor.at + 2);
    cursor.at += 4;
    packet->wire_bytes += 4;
  }

  uint8_t protocol = kIpNone;
  if (USUALLY(type == kEtherIpv4)) {
    protocol = parse_ipv4(&cursor, packet);
  } else if (type == kEtherIpv6) {
    protocol = parse_ipv6(&cursor, packet);
  } else if (type == kEtherMacControl) {
    parse_mac_control(&cursor, packet);
  } else if (type == kEtherRoceV1) {
    packet->kind = kRoceV1;
  }
  if (packet->wire_bytes < framed_bytes) packet->wire_bytes = framed_bytes;

  uint32_t inner = 0;
  if (USUALLY(protocol == kIpUdp)) {
    inner = parse_udp(&cursor, packet);
  } else if (protocol == kIpGre) {
    inner = parse_gre(&cursor);
  }
  if (inner == 0) return false;
  layer->type = inner;
  layer->offset = (uint32_t)(cursor.at - frame);
  return true;
}

SHARED_END
