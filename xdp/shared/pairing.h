// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Pairs the two flows of a connection. A packet carries only its destination QPN, so a request
// stores a hint under its PSN, and the reply with the same PSN looks it up.
#pragma once

#include "xdp/shared/requests.h"

SHARED_BEGIN

enum { kHintBits = 16, kHints = 1 << kHintBits };

// One entry of a cache: a newer hint simply replaces an older.
struct Hint {
  uint32_t tag;
  uint32_t value;      // a flow's id, or 0 if several claim it; for a REQ, its queue pair
  uint32_t claimants;  // the requests that are not answered yet
};

// The storage, which BPF and user space each provide. Any of these may return null.
struct Table;
#ifdef __cplusplus
#define TABLE_FN
#else
#define TABLE_FN SHARED_FN
#endif
TABLE_FN struct Flow* flow_by_id(struct Table* table, uint32_t id);
TABLE_FN struct Flow* current_flow_by_id(struct Table* table, uint32_t id);  // to read its sequence
TABLE_FN struct Flow* find_or_add_flow(struct Table* table, const struct FlowKey* key);
TABLE_FN struct Hint* hint_at(struct Table* table, uint32_t index);

enum HintKind { kByNumber, kByNumberAndPort, kByConnectionId };

// Finds the place of a hint about what `requester` sent to `responder`, and gives its tag.
SHARED_FN struct Hint* locate_hint(struct Table* table, const struct Address* requester,
                                   const struct Address* responder, enum HintKind kind,
                                   uint64_t number, uint32_t* tag) {
  const uint64_t hash = hash_of(requester, responder, number << 2 | (uint64_t)kind);
  *tag = (uint32_t)(hash >> 16);
  return hint_at(table, (uint32_t)(hash >> (64 - kHintBits)));
}

SHARED_FN uint64_t number_for(enum HintKind kind, uint32_t psn, uint16_t sport) {
  return (psn & 0xffffff) | (kind == kByNumberAndPort ? (uint64_t)sport << 24 : 0);
}

SHARED_FN void pair(struct Flow* a, struct Flow* b) {
  a->peer = b->id;
  b->peer = a->id;
}

// The flow whose requests a reply answers, if it is known and the reply's PSN is within its range.
SHARED_FN struct Flow* requester_of(struct Table* table, const struct Flow* flow, uint32_t psn) {
  struct Flow* requester = current_flow_by_id(table, flow->peer);
  if (requester == NULL || requester->peer != flow->id) return NULL;
  const struct Requests* requests = &requester->requests;
  const bool fits =
      psn_diff(psn, requests->end) < kLongestGap && psn_diff(requests->acked, psn) < kLongestRewind;
  return fits && requests->last.ids != kNoFrameYet ? requester : NULL;
}

// A flow that goes back over answered requests may be a new connection, to a new peer.
SHARED_FN bool may_have_reconnected(const struct Flow* flow) {
  return RARELY(flow->requests.troubled) && flow->recovery.resent != 0 && flow->recovery.was_acked;
}

SHARED_FN bool needs_a_peer(const struct Flow* flow) {
  return !flow->requests.answered || may_have_reconnected(flow);
}

// A mirror may never show the replies. So every request leaves a hint only for the first 1,024
// packets or 64 messages, and after that one PSN in 256 does. All flows pick the same PSNs, so that
// collisions between them are detected.
enum { kHintBudget = 1024, kHintCostOfMessage = 16 };

SHARED_FN bool hints_every_request(const struct Flow* flow) {
  return may_have_reconnected(flow) || (needs_a_peer(flow) && flow->recovery.hinted < kHintBudget);
}

SHARED_FN bool is_hinted_number(uint32_t psn) {
  return psn * 0x9E3779B1U >> 24 == 0;
}

SHARED_FN void leave_hint(struct Table* table, const struct Flow* flow, enum HintKind kind,
                          const struct Packet* packet) {
  uint32_t tag;
  struct Hint* hint = locate_hint(table, &flow->key.src, &flow->key.dst, kind,
                                  number_for(kind, packet->psn, packet->sport), &tag);
  if (hint == NULL) return;
  if (hint->tag == tag && hint->claimants != 0 && hint->value != flow->id) {
    const struct Flow* rival = flow_by_id(table, hint->value);
    if (rival == NULL || needs_a_peer(rival)) {
      hint->value = 0;
      hint->claimants++;
      return;
    }
  }
  hint->tag = tag;
  hint->value = flow->id;
  hint->claimants = 1;
}

SHARED_FN void look_for_a_peer(struct Table* table, struct Flow* flow,
                               const struct Packet* packet) {
  if (packet->transport == kUc) {
    flow->recovery.hinted = kHintBudget;  // it has no replies
    return;
  }
  if (!hints_every_request(flow) && !is_hinted_number(packet->psn)) return;
  if (flow->recovery.hinted < kHintBudget) {
    flow->recovery.hinted += packet->traits & kLast ? (uint32_t)kHintCostOfMessage : 1;
  }
  leave_hint(table, flow, kByNumber, packet);
  leave_hint(table, flow, kByNumberAndPort, packet);
}

// Returns the id of the only flow that a reply can answer, or 0.
SHARED_FN uint32_t take_hint(struct Table* table, const struct Packet* reply, enum HintKind kind,
                             uint32_t psn) {
  uint32_t tag;
  struct Hint* hint = locate_hint(table, &reply->key.dst, &reply->key.src, kind,
                                  number_for(kind, psn, reply->sport), &tag);
  if (hint == NULL || hint->tag != tag || hint->claimants == 0) return 0;
  hint->claimants--;
  return hint->value;
}

// Connections between two hosts may use the same PSNs at the same time. By default both ends of a
// connection use the same source port, which tells them apart. Otherwise pairing waits for a PSN
// that only one of them has outstanding.
SHARED_FN void pair_by_number(struct Table* table, struct Flow* flow, const struct Packet* reply) {
  // The packet that a sequence NAK names may never have passed here; the one before it did.
  const uint32_t psn = reply->psn - (reply->syndrome == (kNak << 5 | kNakSequence));
  const uint32_t by_port = take_hint(table, reply, kByNumberAndPort, psn);
  const uint32_t by_number = take_hint(table, reply, kByNumber, psn);
  struct Flow* requester = flow_by_id(table, by_port != 0 ? by_port : by_number);
  if (requester == NULL || !needs_a_peer(requester)) return;
  if (address_difference(&requester->key.src, &flow->key.dst) == 0 &&
      address_difference(&requester->key.dst, &flow->key.src) == 0) {
    pair(flow, requester);
  }
}

// A CM REQ stores its QPN under the connection id, and the REP completes the pair.
SHARED_FN void pair_by_management(struct Table* table, const struct Packet* packet) {
  const bool is_request = packet->traits & kConnectRequest;
  const struct Address* active = is_request ? &packet->key.src : &packet->key.dst;
  const struct Address* passive = is_request ? &packet->key.dst : &packet->key.src;
  uint32_t tag;
  struct Hint* hint =
      locate_hint(table, active, passive, kByConnectionId, packet->connection_id, &tag);
  if (hint == NULL) return;
  if (is_request) {
    hint->tag = tag;
    hint->value = packet->connecting_qp;
    hint->claimants = 1;
    return;
  }
  if (hint->tag != tag || hint->claimants == 0) return;
  hint->claimants = 0;  // so that a repeated REP changes nothing

  struct FlowKey key = {*active, *passive, packet->connecting_qp, packet->key.vni};
  struct Flow* forward = find_or_add_flow(table, &key);
  key = packet->key;
  key.dest_qp = hint->value;
  struct Flow* back = find_or_add_flow(table, &key);
  if (forward == NULL || back == NULL) return;
  forget_connection(forward);
  forget_connection(back);
  forward->replies.last.ids = back->replies.last.ids = kNoFrameYet;
  pair(forward, back);
}

SHARED_END
