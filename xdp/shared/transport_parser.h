// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads InfiniBand's transport headers, which RoCE v2 carries in UDP.
#pragma once

#include "xdp/shared/packet.h"

SHARED_BEGIN

enum {
  kBthBytes = 12,
  kDethBytes = 8,
  kXrcethBytes = 4,
  kRethBytes = 16,
  kAethBytes = 4,
  kIcrcBytes = 4,
  kMadHeaderBytes = 24,
};

SHARED_FN uint16_t load16(const uint8_t* at) {
  uint16_t value;
  LOAD(value, at);
  return IS_LITTLE_ENDIAN ? __builtin_bswap16(value) : value;
}

SHARED_FN uint32_t load32(const uint8_t* at) {
  uint32_t value;
  LOAD(value, at);
  return IS_LITTLE_ENDIAN ? __builtin_bswap32(value) : value;
}

// The last three of four bytes.
SHARED_FN uint32_t load_low24(const uint8_t* at) {
  return load32(at) & 0xffffff;
}

struct Operation {
  uint16_t traits;
  uint16_t header_bytes;  // of the extension headers
};

// By the low five bits of the opcode. Those that are left out are reserved.
SHARED_TABLE struct Operation kOperations[32] = {
    {kRequest | kFirst, 0},                                // SEND first
    {kRequest, 0},                                         // SEND middle
    {kRequest | kLast, 0},                                 // SEND last
    {kRequest | kLast, 4},                                 // ... with immediate
    {kRequest | kFirst | kLast, 0},                        // SEND only
    {kRequest | kFirst | kLast, 4},                        // ... with immediate
    {kRequest | kFirst, 16},                               // WRITE first
    {kRequest, 0},                                         // WRITE middle
    {kRequest | kLast, 0},                                 // WRITE last
    {kRequest | kLast, 4},                                 // ... with immediate
    {kRequest | kFirst | kLast, 16},                       // WRITE only
    {kRequest | kFirst | kLast, 20},                       // ... with immediate
    {kRequest | kFirst | kLast | kFetch | kRead, 16},      // READ
    {kReply | kResponse | kHasAeth | kFirst, 4},           // READ response first
    {kReply | kResponse, 0},                               // READ response middle
    {kReply | kResponse | kHasAeth | kLast, 4},            // READ response last
    {kReply | kResponse | kHasAeth | kFirst | kLast, 4},   // READ response only
    {kReply | kHasAeth | kFirst | kLast, 4},               // ACK or NAK
    {kReply | kResponse | kHasAeth | kFirst | kLast, 12},  // atomic ACK
    {kRequest | kFirst | kLast | kFetch, 28},              // compare and swap
    {kRequest | kFirst | kLast | kFetch, 28},              // fetch and add
    {0, 0},
    {kRequest | kLast, 4},           // SEND last with invalidate
    {kRequest | kFirst | kLast, 4},  // SEND only with invalidate
    {0, 0},
    {0, 0},
    {0, 0},
    {0, 0},
    {kRequest | kFirst | kLast | kFetch, 20},  // FLUSH
    {kRequest | kFirst | kLast | kFetch, 16},  // ATOMIC WRITE
};

// The range of the RD transport counts as a vendor's: no NIC implements RD, and Mellanox sends
// its own DC transport there, with other headers.
SHARED_FN enum Transport transport_of(uint8_t opcode) {
  const bool is_defined = kOperations[opcode & 31].traits != 0;
  if (opcode < 0x20) return is_defined ? kRc : kVendorTransport;
  if (opcode <= 0x2b) return kUc;
  if (opcode == 0x64 || opcode == 0x65) return kUd;
  return opcode >> 5 == 5 && is_defined ? kXrc : kVendorTransport;
}

// The REQ and REP of the connection manager name the two queue pairs of a new connection.
SHARED_FN void parse_management(const uint8_t* mad, const uint8_t* end, struct Packet* packet) {
  enum { kCmClass = 7, kReq = 0x10, kRep = 0x13 };
  const uint8_t* body = mad + kMadHeaderBytes;
  if (!HOLDS(body, 16, end) || mad[1] != kCmClass) return;
  if (load16(mad + 16) == kRep) {
    packet->traits = kConnectReply;
    packet->connection_id = load32(body + 4);
    packet->connecting_qp = load32(body + 12) >> 8;
  } else if (load16(mad + 16) == kReq && HOLDS(body, 36, end)) {
    packet->traits = kConnectRequest;
    packet->connection_id = load32(body);
    packet->connecting_qp = load32(body + 32) >> 8;
  }
}

// Reads the extension headers of a connected transport, and returns their size.
SHARED_FN uint32_t parse_operation(const uint8_t* bth, const uint8_t* end, struct Packet* packet) {
  const struct Operation* operation = &kOperations[bth[0] & 31];
  const uint8_t* next = bth + kBthBytes;
  uint16_t traits = operation->traits;
  uint32_t header_bytes = operation->header_bytes;

  if (traits & kRequest) {
    if (packet->transport != kUc && (bth[8] & 0x80 || traits & kFetch)) traits |= kWantsReply;
    if (RARELY(packet->transport == kXrc)) {
      next += kXrcethBytes;
      header_bytes += kXrcethBytes;
    }
    if (traits & kRead) {
      packet->read_bytes = (uint32_t)kUnknownLength;
      if (HOLDS(next, kRethBytes, end)) packet->read_bytes = load32(next + 12);
    }
  } else if (traits & kHasAeth) {
    if (HOLDS(next, kAethBytes, end)) {
      packet->syndrome = next[0];
      packet->msn = load_low24(next);
    } else {
      // A response is never a NAK, but without its syndrome an ACK might be.
      traits = traits & kResponse ? (uint16_t)(traits & ~kHasAeth) : 0;
    }
  }
  packet->traits = traits;
  return header_bytes;
}

// `length` is what UDP says it carries, of which the bytes up to `end` were captured.
SHARED_FN void parse_transport(const uint8_t* bth, const uint8_t* end, uint32_t length,
                               struct Packet* packet) {
  enum { kCnpOpcode = 0x81, kManagementQp = 1 };
  packet->kind = kRoceV2Unreadable;
  if (!HOLDS(bth, kBthBytes, end) || length < kBthBytes || (bth[1] & 0x0f) != 0) return;
  packet->kind = kRoceV2;
  packet->key.dest_qp = load_low24(bth + 4);
  packet->psn = load_low24(bth + 8);
  if (RARELY(bth[0] == kCnpOpcode)) {
    packet->traits = kCnp;
    return;
  }

  uint32_t overhead = kBthBytes + kIcrcBytes + (bth[1] >> 4 & 3);
  packet->transport = (uint8_t)transport_of(bth[0]);
  if (RARELY(packet->transport == kVendorTransport)) {
    packet->kind = kRoceV2Vendor;
    return;
  }
  if (RARELY(packet->transport == kUd)) {
    overhead += kDethBytes + kOperations[bth[0] & 31].header_bytes;
    if (packet->key.dest_qp == kManagementQp) {
      parse_management(bth + kBthBytes + kDethBytes, end, packet);
    }
  } else {
    overhead += parse_operation(bth, end, packet);
  }
  packet->payload_bytes = length > overhead ? length - overhead : 0;
}

SHARED_END
