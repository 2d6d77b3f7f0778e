// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows ACKs, NAKs and responses. They travel in one flow and answer the requests of another,
// the asker, which is null until the two are paired.
#pragma once

#include "xdp/shared/requests.h"

SHARED_BEGIN

SHARED_FN enum Answer answer_of(uint8_t syndrome) {
  return syndrome >> 5 == kNak ? kNak : syndrome >> 5 == kRnrNak ? kRnrNak : kAck;
}

// Where a mirror shows each reply at several hops, follow the copies nearest the requester: only
// they have made the whole round trip. Returns whether this is one of the others.
SHARED_FN bool is_from_another_hop(struct Replies* replies, const struct Packet* packet) {
  enum { kMaxUpstreamRun = 1024 };  // beyond it, the route has become shorter
  const bool is_repeat = psn_diff(packet->psn, replies->last.psn) <= 0;
  if (packet->ttl > replies->last.ttl && (is_repeat || replies->seen_twice)) {
    replies->seen_twice = ++replies->upstream_run < kMaxUpstreamRun;
    if (replies->seen_twice) return true;
  }
  replies->seen_twice = packet->ttl < replies->last.ttl && (is_repeat || replies->seen_twice);
  replies->last.ttl = packet->ttl;
  return is_repeat && replies->seen_twice;
}

SHARED_FN bool is_being_resent(const struct Flow* requester, uint32_t psn) {
  return requester != NULL && requester->recovery.resent != 0 &&
         psn_diff(requester->recovery.rewound_from, psn) > 0;
}

// Classifies a reply whose PSN is not above the last one's.
SHARED_FN enum Step classify_old_reply(const struct Flow* flow, const struct Flow* requester,
                                       const struct Packet* packet, const struct PacketTime* at) {
  const struct LastFrame* last = &flow->replies.last;
  const bool is_resent = is_being_resent(requester, packet->psn);
  if (packet->traits & kResponse && requester != NULL && !is_resent &&
      gaps_include(&requester->recovery.response_gaps, packet->psn)) {
    return kLate;
  }
  bool is_copy = may_be_old(last, packet, at);
  if (is_copy && last->ids != kIdsAdvance) {
    const enum Answer answer = answer_of(packet->syndrome);
    const bool is_same =
        psn_diff(packet->psn, last->psn) == 0 && answer == answer_of(flow->replies.syndrome);
    if (answer != kAck) {
      is_copy = is_same && (requester == NULL || requester->recovery.nak != kAck);
    } else {
      is_copy = is_same || (!is_resent && psn_diff(packet->psn, last->psn) < 0);
    }
  }
  if (is_copy) return kCopy;
  return packet->traits & kResponse && (is_resent || requester == NULL) ? kResend : kNewReply;
}

SHARED_FN enum Step classify_reply(struct Flow* flow, const struct Flow* requester,
                                   const struct Packet* packet, const struct PacketTime* at) {
  struct Replies* replies = &flow->replies;
  const int32_t ahead = psn_diff(packet->psn, replies->last.psn);
  if (RARELY(replies->last.ids == kNoFrameYet || -ahead > kLongestRewind)) {
    replies->last.ttl = packet->ttl;
    return kNewReply;
  }
  if (RARELY(packet->ttl != replies->last.ttl) && is_from_another_hop(replies, packet)) {
    return kCopy;
  }
  replies->upstream_run = 0;
  if (RARELY(ahead <= 0)) return classify_old_reply(flow, requester, packet, at);
  const bool follows_a_resend = packet->traits & kResponse && requester != NULL &&
                                psn_diff(requester->requests.acked, packet->psn) > 0 &&
                                is_being_resent(requester, packet->psn);
  return follows_a_resend ? kResend : kNewReply;
}

SHARED_FN void count_reply(struct FlowCounts* counts, const struct Packet* packet) {
  const enum Answer answer = answer_of(packet->syndrome);
  if (packet->traits & kResponse) {
    counts->responses++;
    counts->response_bytes += packet->payload_bytes;
  } else if (answer == kAck) {
    counts->acks++;
  } else if (answer == kRnrNak) {
    COUNT(counts->rnr_naks, 1);
  } else {
    const uint32_t code = packet->syndrome & 31;
    COUNT(counts->naks[code < kNakOther ? code : (uint32_t)kNakOther], 1);
  }
}

// A NAK names the request that the responder wants next, and so acknowledges those before it.
SHARED_FN void take_nak(struct Flow* requester, const struct Packet* packet) {
  const enum Answer answer = answer_of(packet->syndrome);
  struct Recovery* recovery = &requester->recovery;
  if (psn_diff(packet->psn, requester->requests.acked) > 0) requester->requests.acked = packet->psn;
  if (answer == kNak && (packet->syndrome & 31) != kNakSequence) return;  // ends the connection

  const bool is_repeat = recovery->nak != kAck && psn_diff(recovery->nak_psn, packet->psn) == 0;
  if (answer == kNak && !is_repeat && !was_late(requester, packet->psn))
    requester->counts.lost_requests++;
  recovery->nak = (uint8_t)answer;
  recovery->nak_psn = packet->psn;
  requester->requests.troubled = true;
}

// Read responses show the path MTU, and with it how many PSNs a read takes. They are not
// cumulative, so a skipped one is a gap.
SHARED_FN void take_response(struct Flow* requester, const struct Replies* replies,
                             const struct Packet* packet) {
  struct Requests* requests = &requester->requests;
  const uint32_t size = packet->payload_bytes;
  if (!(packet->traits & kLast) && size >= kMinMtu && size <= 4096 && (size & (size - 1)) == 0) {
    requests->mtu = (uint16_t)size;
    if (requests->unsized_read != 0 && requests->unsized_read < kUnknownLength) {
      extend(requests, packets_for(requests->unsized_read, size) - 1);
      requests->awaited = requests->end;
      requests->unsized_read = 0;
    }
  }
  if (!requests->answered) return;
  int32_t skipped = psn_diff(packet->psn, replies->last.psn) - 1;
  const int32_t since_write = psn_diff(packet->psn, requests->written);
  if (packet->traits & kFirst && since_write < skipped) skipped = since_write;
  if (skipped > 0 && skipped < kLongestGap) {
    open_gap(requester, &requester->recovery.response_gaps, packet->psn, (uint32_t)skipped);
  }
}

// Applications such as NCCL start every connection at the same PSN, so a reused QP looks like a
// long resend. But within one connection a responder's MSN never decreases.
SHARED_FN bool is_from_a_new_responder(const struct Flow* requester, const struct Packet* packet) {
  const struct Recovery* recovery = &requester->recovery;
  return recovery->resent != 0 && recovery->was_acked && packet->traits & kHasAeth &&
         psn_diff(packet->msn, requester->requests.msn) < 0 &&
         (int32_t)packet->msn <= psn_diff(packet->psn, recovery->rewound_to) + 1;
}

SHARED_FN void turn_resends_into_a_connection(struct Flow* requester) {
  struct Requests* requests = &requester->requests;
  struct FlowCounts* counts = &requester->counts;
  const uint32_t first = requester->recovery.rewound_to;
  const uint32_t next = requests->next;
  const uint64_t resent = requester->recovery.resent;
  counts->retransmits -= resent < counts->retransmits ? resent : counts->retransmits;
  counts->requests += resent;
  counts->reconnections++;
  take_back(requester->recovery.doubt == kNoDoubt ? &counts->unheard_replies : &counts->timeouts);
  __builtin_memset(&requester->recovery, 0, sizeof requester->recovery);
  start_sequence(requester, first);
  requests->next = requests->end = requests->awaited = next;
}

// Uses an ACK or a response to resolve the earlier gaps, NAKs and resends that it covers.
SHARED_FN void review_trouble(struct Flow* requester, const struct Packet* packet) {
  struct Recovery* recovery = &requester->recovery;
  if (is_from_a_new_responder(requester, packet)) turn_resends_into_a_connection(requester);
  if (psn_diff(packet->psn, recovery->request_gaps.last) >= 0) recovery->request_gaps.count = 0;
  // A requester that has gone past the NAKed packet without resending it never will.
  if (psn_diff(packet->psn, recovery->nak_psn) > kHoleBits) recovery->nak = kAck;

  const int32_t beyond = psn_diff(packet->psn + 1, recovery->rewound_from);
  if (beyond > 0) {
    recovery->doubt = kNoDoubt;
    recovery->resent = 0;
  } else if (beyond == 0 && recovery->doubt == kTimedOut) {
    recovery->doubt = kAnsweredOnce;
  } else if (beyond == 0 && recovery->doubt == kAnsweredOnce) {
    // Both the original and its resend were answered.
    take_back(&requester->counts.timeouts);
    requester->counts.needless_timeouts++;
    recovery->doubt = kNoDoubt;
  }
  requester->requests.troubled =
      (recovery->request_gaps.count | recovery->resent | recovery->nak) != 0;
}

SHARED_FN void hear_ack(struct Flow* requester, const struct Packet* packet) {
  struct Requests* requests = &requester->requests;
  if (RARELY(requests->troubled)) review_trouble(requester, packet);
  if (psn_diff(packet->psn, requests->acked) < 0) return;
  requests->acked = packet->psn + 1;
  if (packet->traits & kHasAeth) requests->msn = packet->msn;
  requester->counts.round_trips += psn_diff(requests->acked, requests->end) == 0;
}

// Takes a reply that classify_reply() found to be no copy.
SHARED_FN enum Step take_reply(struct Flow* flow, struct Flow* requester,
                               const struct Packet* packet, enum Step step,
                               const struct PacketTime* at) {
  const bool is_nak = !(packet->traits & kResponse) && answer_of(packet->syndrome) != kAck;
  if (RARELY(step == kResend)) {
    flow->counts.retransmits++;
  } else {
    count_reply(&flow->counts, packet);
  }
  if (RARELY(step == kLate)) {
    flow->counts.reordered++;
    if (requester != NULL) close_gap(requester, &requester->recovery.response_gaps, 1);
    return kLate;
  }

  if (requester != NULL) {
    if (packet->traits & kResponse) take_response(requester, &flow->replies, packet);
    if (RARELY(is_nak)) {
      take_nak(requester, packet);
    } else {
      hear_ack(requester, packet);
    }
    requester->requests.answered = true;
  }
  remember(&flow->replies.last, packet, at);
  flow->replies.syndrome = packet->syndrome;
  return is_nak ? kNewNak : step;
}

SHARED_END
