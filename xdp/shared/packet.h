// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the parser finds in a frame.
#pragma once

#include "xdp/shared/portable.h"

SHARED_BEGIN

enum FrameKind {
  kOtherFrame,
  kRoceV2,
  kRoceV2Vendor,      // an opcode that RC, UC, UD and XRC do not define; only its BTH is read
  kRoceV2Unreadable,  // sent to RoCE's port, but the BTH is cut off or of another version
  kRoceV1,
  kInfiniband,
  kPfc,
  kPause,
  kFrameKinds,
};

enum Transport { kNoTransport, kRc, kUc, kUd, kXrc, kVendorTransport };

// What an opcode means, so that nothing after the parser knows opcodes.
enum Trait {
  kRequest = 1 << 0,  // takes the next number in its sender's sequence
  kReply = 1 << 1,    // carries the number of the request that it answers
  kFirst = 1 << 2,    // of a message, or of the response to a read
  kLast = 1 << 3,
  kWantsReply = 1 << 4,
  kFetch = 1 << 5,  // a request that is answered by a response of its own, never a later ACK
  kRead = 1 << 6,   // a fetch that takes one number for each packet of its response
  kResponse = 1 << 7,
  kHasAeth = 1 << 8,
  kCnp = 1 << 9,
  kConnectRequest = 1 << 10,
  kConnectReply = 1 << 11,
};

// The top three bits of an AETH's syndrome.
enum Answer { kAck = 0, kRnrNak = 1, kNak = 3 };

enum { kEcnMask = 3, kUnknownLength = 0x7fffffff };

// An IPv6 address, or an IPv4-mapped one, in network order.
struct Address {
  uint64_t words[2];
};

struct FlowKey {
  struct Address src;
  struct Address dst;
  uint32_t dest_qp;
  uint32_t vni;  // tenants may use the same addresses; 0 outside VXLAN
};

struct Packet {
  struct FlowKey key;
  uint32_t wire_bytes;  // of the innermost Ethernet frame, before anything cut it
  uint32_t payload_bytes;
  uint32_t psn;
  union {
    uint32_t read_bytes;     // kRead
    uint32_t msn;            // kHasAeth: the messages that the responder has completed
    uint32_t connection_id;  // kConnectRequest, kConnectReply: the active side's
  };
  uint32_t connecting_qp;  // kConnectRequest, kConnectReply: the sender's
  uint16_t traits;
  uint16_t sport;
  uint16_t ip_id;
  uint8_t kind;
  uint8_t transport;
  uint8_t syndrome;
  uint8_t ttl;
  uint8_t tos;
  uint8_t paused_priorities;  // kPfc: one bit for each
};

// Counts of frames by kind.
struct FrameCounts {
  uint64_t kinds[kFrameKinds];
  uint64_t pfc_pauses[8];  // by priority
  uint64_t untracked;      // RoCE v2 packets of flows that found no room
};

SHARED_FN void count_frame(struct FrameCounts* counts, const struct Packet* packet) {
  counts->kinds[packet->kind % kFrameKinds]++;
  if (!RARELY(packet->kind == kPfc)) return;
  for (int priority = 0; priority < 8; priority++) {
    counts->pfc_pauses[priority] += (packet->paused_priorities >> priority) & 1;
  }
}

SHARED_FN bool belongs_to_a_flow(const struct Packet* packet) {
  return packet->kind == kRoceV2 || packet->kind == kRoceV2Vendor;
}

SHARED_FN uint64_t address_difference(const struct Address* a, const struct Address* b) {
  return (a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]);
}

SHARED_FN bool same_key(const struct FlowKey* a, const struct FlowKey* b) {
  return (address_difference(&a->src, &b->src) | address_difference(&a->dst, &b->dst) |
          (a->dest_qp ^ b->dest_qp) | (a->vni ^ b->vni)) == 0;
}

// Hashes an ordered pair of hosts and a number. The upper bits are the best mixed.
SHARED_FN uint64_t hash_of(const struct Address* src, const struct Address* dst, uint64_t number) {
  const uint64_t from = src->words[0] * 0x9E3779B97F4A7C15 + src->words[1];
  const uint64_t to = dst->words[0] * 0xC2B2AE3D27D4EB4F + dst->words[1];
  // Hosts differ in the last bytes of their addresses, which a product alone would not spread.
  const uint64_t sum = (from ^ from >> 32) * 0xBF58476D1CE4E5B9 +
                       (to ^ to >> 32) * 0x94D049BB133111EB + number * 0xD6E8FEB86659FD93;
  return (sum ^ sum >> 32) * 0x9E3779B97F4A7C15;
}

SHARED_FN uint64_t hash_of_key(const struct FlowKey* key) {
  return hash_of(&key->src, &key->dst, (uint64_t)key->vni << 24 | key->dest_qp);
}

SHARED_END
