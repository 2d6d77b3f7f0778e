// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows the sequence of a flow's requests, and tells new packets from late ones, resends, a
// mirror's copies and a new connection on the same queue pair.
#pragma once

#include "xdp/shared/flow.h"

SHARED_BEGIN

enum {
  // A longer jump is a new connection, which starts at a random PSN.
  kLongestGap = 1 << 18,
  kLongestRewind = 1 << 16,
  kMinMtu = 256,
  kHoleBits = 64,
};

SHARED_FN uint32_t packets_for(uint32_t bytes, uint32_t mtu) {
  return bytes == 0 ? 1 : (bytes - 1) / mtu + 1;
}

// How many PSNs a request is known to take.
SHARED_FN uint32_t span_of(const struct Requests* requests, const struct Packet* packet) {
  if (!(packet->traits & kRead) || requests->mtu == 0) return 1;
  return packet->read_bytes >= kUnknownLength ? 1 : packets_for(packet->read_bytes, requests->mtu);
}

SHARED_FN void extend(struct Requests* requests, uint32_t count) {
  requests->holes = count < kHoleBits ? requests->holes << count : 0;
  requests->end += count;
  requests->next = requests->end;
}

// Forgets the sequence, so that the next request starts one.
SHARED_FN void forget_connection(struct Flow* flow) {
  if (flow->requests.last.ids != kNoFrameYet) flow->counts.reconnections++;
  __builtin_memset(&flow->requests, 0, sizeof flow->requests);
  __builtin_memset(&flow->recovery, 0, sizeof flow->recovery);
  flow->peer = 0;
}

SHARED_FN void start_sequence(struct Flow* flow, uint32_t psn) {
  struct Requests* requests = &flow->requests;
  requests->next = requests->end = requests->acked = requests->awaited = requests->written = psn;
  flow->recovery.first_psn = psn;
  flow->recovery.copied_psn = psn - 1;
}

SHARED_FN bool starts_anew(const struct Flow* flow, const struct Packet* packet, int32_t ahead,
                           const struct PacketTime* at) {
  const struct Requests* requests = &flow->requests;
  const int32_t read_span = (int32_t)(requests->unsized_read / kMinMtu);
  if (ahead - read_span > kLongestGap || -ahead > kLongestRewind) return true;
  return packet->sport != flow->sport && has_timed_out(&requests->last, at) &&
         psn_diff(requests->acked, requests->end) >= 0;
}

SHARED_FN void count_request(struct Flow* flow, const struct Packet* packet) {
  flow->counts.requests++;
  flow->counts.request_bytes += packet->payload_bytes;
  flow->counts.messages += (packet->traits & kLast) != 0;
}

// Moves the end of the sequence up to a request that is `ahead` of it.
SHARED_FN void skip_ahead(struct Flow* flow, const struct Packet* packet, uint32_t ahead) {
  struct Requests* requests = &flow->requests;
  const uint32_t read_span = packets_for(requests->unsized_read, kMinMtu) - 1;
  extend(requests, ahead);
  if (ahead <= read_span) return;
  const uint32_t skipped = ahead - read_span;
  requests->holes |= skipped < kHoleBits ? (1ULL << skipped) - 1 : ~0ULL;
  requests->troubled = true;
  open_gap(flow, &flow->recovery.request_gaps, packet->psn, skipped);
}

SHARED_FN void take_new_request(struct Flow* flow, const struct Packet* packet,
                                const struct PacketTime* at) {
  struct Requests* requests = &flow->requests;
  const uint32_t span = span_of(requests, packet);
  extend(requests, span);
  requests->unsized_read = packet->traits & kRead && span == 1 ? packet->read_bytes : 0;
  if (requests->unsized_read <= requests->mtu) requests->unsized_read = 0;
  if (packet->traits & kWantsReply) requests->awaited = requests->end;
  if (!(packet->traits & kFetch)) requests->written = requests->end;
  // Of a mirror's duplicates, follow those nearest the requester. A new TTL is accepted after a
  // pause.
  if (RARELY(packet->ttl != requests->last.ttl) &&
      (packet->ttl > requests->last.ttl || has_timed_out(&requests->last, at))) {
    requests->last.ttl = packet->ttl;
  }
  remember(&requests->last, packet, at);
  count_request(flow, packet);
}

SHARED_FN bool is_asked_for(const struct Flow* flow, const struct Packet* packet) {
  const struct Recovery* recovery = &flow->recovery;
  if (recovery->nak != kAck && psn_diff(recovery->nak_psn, packet->psn) >= 0) return true;
  return packet->traits & kFetch && gaps_include(&recovery->response_gaps, packet->psn);
}

// Whether a request `behind` the highest PSN is a reordered original and not a resend.
SHARED_FN bool is_late(const struct Flow* flow, const struct Packet* packet, uint32_t behind,
                       const struct PacketTime* at) {
  const struct LastFrame* last = &flow->requests.last;
  const bool was_skipped = behind < kHoleBits
                               ? flow->requests.holes >> behind & 1
                               : gaps_include(&flow->recovery.request_gaps, packet->psn);
  const bool is_before_capture = psn_diff(flow->recovery.first_psn, packet->psn) > 0 &&
                                 behind < 2 * kHoleBits && flow->recovery.resent == 0;
  if (!was_skipped && !is_before_capture) return false;
  if (packet->ttl < last->ttl) return was_skipped;
  if (last->ids == kIdsAdvance && may_be_old(last, packet, at)) return true;
  return !is_asked_for(flow, packet) && !has_timed_out(last, at);
}

SHARED_FN void take_late_request(struct Flow* flow, const struct Packet* packet, uint32_t behind) {
  struct Recovery* recovery = &flow->recovery;
  if (behind < kHoleBits) flow->requests.holes &= ~(1ULL << behind);
  if (psn_diff(packet->psn, recovery->first_psn) > 0) close_gap(flow, &recovery->request_gaps, 1);
  if (recovery->nak == kNak && psn_diff(recovery->nak_psn, packet->psn) == 0) {
    take_back(&flow->counts.lost_requests);
  }
  recovery->late_psn = packet->psn;
  flow->counts.reordered++;
  count_request(flow, packet);
}

SHARED_FN bool was_late(const struct Flow* flow, uint32_t psn) {
  return flow->counts.reordered != 0 && psn_diff(flow->recovery.late_psn, psn) == 0;
}

SHARED_FN bool is_copied_request(const struct Flow* flow, const struct Packet* packet,
                                 const struct PacketTime* at) {
  const struct LastFrame* last = &flow->requests.last;
  if (packet->ttl != last->ttl) return true;
  if (!may_be_old(last, packet, at)) return false;
  const bool is_latest = psn_diff(packet->psn, last->psn) == 0;
  if (last->ids == kIdsAdvance) return !is_latest || packet->ip_id == last->ip_id;
  if (psn_diff(packet->psn, flow->requests.next) >= 0 || is_asked_for(flow, packet)) return false;
  // Copies that lag behind their originals form a sequence of their own.
  const int32_t lead = psn_diff(packet->psn, flow->recovery.copied_psn);
  return is_latest || was_late(flow, packet->psn) || lead == 1 ||
         (flow->counts.duplicates != 0 && lead > 0 && lead < 8);
}

// The requester has rewound its PSN. Counts the cause, unless a NAK already gave it.
SHARED_FN void explain_rewind(struct Flow* flow, const struct Packet* packet,
                              const struct PacketTime* at) {
  const struct Requests* requests = &flow->requests;
  struct Recovery* recovery = &flow->recovery;
  struct FlowCounts* counts = &flow->counts;
  const bool had_gap = refill_gaps(flow, &recovery->request_gaps, packet->psn);
  recovery->doubt = kNoDoubt;
  if (recovery->nak != kAck) return;

  if (had_gap) {
    counts->lost_requests++;
  } else if (packet->traits & kFetch && refill_gaps(flow, &recovery->response_gaps, packet->psn)) {
    counts->lost_responses++;
  } else if (was_late(flow, packet->psn - 1) && !recovery->was_acked) {
    // The packet that was counted as reordered was the first of these resends.
    counts->reordered--;
    counts->retransmits++;
    counts->lost_requests++;
  } else if (!has_timed_out(&requests->last, at)) {
    counts->unexplained_rewinds++;
  } else if (psn_diff(requests->awaited, requests->acked) > 0) {
    counts->timeouts++;
    recovery->doubt = kTimedOut;
  } else if (recovery->was_acked) {
    counts->unheard_replies++;
  } else if (at->now - requests->last.at >= 4 * at->timeout) {
    counts->lost_requests++;  // the one that asked for a reply never came this far
  }
}

SHARED_FN void take_resend(struct Flow* flow, const struct Packet* packet,
                           const struct PacketTime* at) {
  struct Requests* requests = &flow->requests;
  struct Recovery* recovery = &flow->recovery;
  if (psn_diff(packet->psn, requests->next) < 0) {
    recovery->was_acked = psn_diff(requests->acked, packet->psn) > 0;
    explain_rewind(flow, packet, at);
    recovery->rewound_from = requests->end;
    recovery->rewound_to = packet->psn;
    recovery->resent = 0;
    requests->holes = 0;
    requests->troubled = true;
  }
  if (psn_diff(recovery->nak_psn, packet->psn) >= 0) recovery->nak = kAck;
  recovery->resent++;
  flow->counts.retransmits++;
  requests->next = packet->psn + span_of(requests, packet);
  remember(&requests->last, packet, at);
}

SHARED_FN enum Step track_old_request(struct Flow* flow, const struct Packet* packet,
                                      uint32_t behind, const struct PacketTime* at) {
  if (is_late(flow, packet, behind, at)) {
    take_late_request(flow, packet, behind);
    return kLate;
  }
  if (is_copied_request(flow, packet, at)) {
    flow->recovery.copied_psn = packet->psn;
    if (packet->ttl > flow->requests.last.ttl) flow->requests.last.ttl = packet->ttl;
    return kCopy;
  }
  if (packet->transport != kUc) {
    take_resend(flow, packet, at);
    return kResend;
  }
  // UC never resends.
  forget_connection(flow);
  return kFirstRequest;
}

SHARED_FN enum Step track_request(struct Flow* flow, const struct Packet* packet,
                                  const struct PacketTime* at) {
  const int32_t ahead = psn_diff(packet->psn, flow->requests.end);
  enum Step step = kNewRequest;
  if (RARELY(flow->requests.last.ids == kNoFrameYet)) {
    step = kFirstRequest;
  } else if (RARELY(ahead != 0)) {
    if (starts_anew(flow, packet, ahead, at)) {
      forget_connection(flow);
      step = kFirstRequest;
    } else if (ahead > 0) {
      skip_ahead(flow, packet, (uint32_t)ahead);
    } else {
      step = track_old_request(flow, packet, (uint32_t)(-ahead - 1), at);
      if (step != kFirstRequest) return step;
    }
  }
  if (RARELY(step == kFirstRequest)) start_sequence(flow, packet->psn);
  take_new_request(flow, packet, at);
  return step;
}

SHARED_END
