// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Counts one packet in its flow. Timing is left to the caller, since a file has a time for every
// packet and XDP can afford to read the clock for only a few.
#pragma once

#include "xdp/shared/pairing.h"
#include "xdp/shared/replies.h"

SHARED_BEGIN

// Datagrams and CNPs have no usable PSN. One counts as a mirror's duplicate only if it directly
// follows its original and matches in a field that would differ in a new packet.
SHARED_FN enum Step track_unsequenced(struct Flow* flow, const struct Packet* packet) {
  const uint32_t digest = (packet->psn * 0x9E3779B1U) ^ packet->ip_id;
  const bool is_copy = digest > 1 && digest == flow->unsequenced;
  flow->unsequenced = digest;
  if (is_copy && packet->kind != kRoceV2Vendor) return kCopy;
  if (packet->traits & kCnp) COUNT(flow->counts.cnps, 1);
  if (packet->transport == kUd) flow->counts.messages++;
  return kUnsequenced;
}

SHARED_FN void note_headers(struct Flow* flow, const struct Packet* packet) {
  if (RARELY((packet->tos & kEcnMask) == kEcnMask)) COUNT(flow->counts.ecn_marks, 1);
  // A CNP travels in a class of its own, and may have another port.
  if (RARELY(packet->traits & kCnp)) return;
  if (RARELY(packet->sport != flow->sport) && flow->transport != kNoTransport) {
    flow->counts.port_changes++;
  }
  flow->sport = packet->sport;
  flow->transport = packet->transport;
  flow->tos = packet->tos;
}

SHARED_FN enum Step follow_request(struct Table* table, struct Flow* flow,
                                   const struct Packet* packet, const struct PacketTime* at) {
  const enum Step step = track_request(flow, packet, at);
  if (step != kCopy && needs_a_peer(flow)) look_for_a_peer(table, flow, packet);
  return step;
}

// Sets `requester` to the flow that the reply answers, or null.
SHARED_FN enum Step follow_reply(struct Table* table, struct Flow* flow,
                                 const struct Packet* packet, const struct PacketTime* at,
                                 struct Flow** requester) {
  *requester = requester_of(table, flow, packet->psn);
  const enum Step step = classify_reply(flow, *requester, packet, at);
  if (step == kCopy) return kCopy;
  if (RARELY(*requester == NULL)) {
    pair_by_number(table, flow, packet);
    *requester = requester_of(table, flow, packet->psn);
  }
  return take_reply(flow, *requester, packet, step, at);
}

SHARED_FN enum Step follow_other(struct Table* table, struct Flow* flow,
                                 const struct Packet* packet) {
  const enum Step step = track_unsequenced(flow, packet);
  if (packet->traits & (kConnectRequest | kConnectReply)) pair_by_management(table, packet);
  return step;
}

// Call after whichever of the three functions above fits the packet's traits.
SHARED_FN void count_packet(struct Flow* flow, const struct Packet* packet, enum Step step) {
  if (RARELY(step == kCopy)) {
    COUNT(flow->counts.duplicates, 1);
  } else {
    note_headers(flow, packet);
  }
  COUNT(flow->counts.packets, 1);
  COUNT(flow->counts.bytes, packet->wire_bytes);
}

SHARED_END
