// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What is kept about a flow: the packets that one host sends to one queue pair of another.
//
// A flow carries its own requests, and the replies to those of its peer, the flow that runs the
// other way. The two may be on different CPUs, and nothing is locked. Every field is a word or
// byte of its own, so a race can misjudge the packets in it but leaves the state sound.
#pragma once

#include "xdp/shared/packet.h"

SHARED_BEGIN

enum NakKind { kNakSequence, kNakInvalid, kNakAccess, kNakOperation, kNakOther, kNakKinds };

struct FlowCounts {
  // These two count every frame. The others leave out a mirror's duplicates.
  uint64_t packets;
  uint64_t bytes;
  uint64_t requests;  // without resends
  uint64_t request_bytes;
  uint64_t messages;
  uint64_t round_trips;  // replies that left no request outstanding
  uint64_t acks;
  uint64_t responses;  // to reads and atomics, without resends
  uint64_t response_bytes;
  uint64_t duplicates;
  uint64_t ecn_marks;
  uint64_t cnps;
  uint64_t rnr_naks;
  uint64_t naks[kNakKinds];
  uint64_t retransmits;
  uint64_t reordered;
  uint64_t missed;  // PSNs that were skipped and never resent
  uint64_t reconnections;
  uint64_t port_changes;

  // Each go-back-N rewind increments one of these, by its cause.
  uint64_t lost_requests;
  uint64_t lost_responses;
  uint64_t timeouts;           // a request or its reply was lost
  uint64_t needless_timeouts;  // the original proved to have arrived
  uint64_t unheard_replies;    // the reply had passed here, and the requester timed out anyway
  uint64_t unexplained_rewinds;
};

// The latest request or reply of a flow that was not a mirror's duplicate.
struct LastFrame {
  int64_t at;
  uint32_t psn;
  uint16_t ip_id;
  uint8_t ttl;
  uint8_t ids;  // enum IpIds
};

enum IpIds { kNoFrameYet, kIdsConstant, kIdsAdvance };

// Sequence numbers here are compared only by psn_diff(), so their upper bits do not matter.
struct Requests {
  struct LastFrame last;
  uint64_t holes;         // bit i is set if `end` - 1 - i was skipped
  uint32_t next;          // behind `end` while the requester resends
  uint32_t end;           // past the highest number used
  uint32_t acked;         // past the highest number answered
  uint32_t awaited;       // past the highest request that wants a reply
  uint32_t written;       // past the highest request that is no fetch
  uint32_t unsized_read;  // the bytes of the latest request, if it is a read and `mtu` is unknown
  uint32_t msn;
  uint16_t mtu;
  uint8_t answered;  // whether any reply has been matched
  uint8_t troubled;  // whether anything in Recovery needs a look when a reply comes
};

// Skipped PSNs that may still be retransmitted.
struct Gaps {
  uint32_t first;
  uint32_t last;
  uint32_t count;
};

enum Doubt { kNoDoubt, kTimedOut, kAnsweredOnce };

// The part of the requests' state that a healthy flow rarely touches.
struct Recovery {
  struct Gaps request_gaps;
  struct Gaps response_gaps;
  uint32_t first_psn;
  uint32_t copied_psn;  // the latest request that the mirror doubled
  uint32_t late_psn;    // the latest that came out of order
  uint32_t nak_psn;
  uint32_t rewound_from;
  uint32_t rewound_to;
  uint32_t resent;    // since the requests last went back
  uint32_t hinted;    // how much of kHintBudget the connection has spent
  uint8_t nak;        // the enum Answer that asked for `nak_psn` again, until it comes
  uint8_t doubt;      // whether a timeout may still prove needless
  uint8_t was_acked;  // whether `rewound_to` had been answered already
};

struct Replies {
  struct LastFrame last;
  uint16_t upstream_run;  // copies from nearer the responder since the last from further on
  uint8_t syndrome;
  uint8_t seen_twice;  // whether the mirror shows replies at two hops
};

struct Flow {
  struct FlowKey key;
  uint32_t id;  // its place in the table, from 1
  uint32_t peer;
  uint16_t sport;
  uint8_t transport;
  uint8_t tos;
  uint32_t unsequenced;  // a digest of the latest datagram or CNP
  struct Requests requests;
  struct Replies replies;
  struct FlowCounts counts;
  struct Recovery recovery;
};

// A packet's time, and the two thresholds that classify it, in nanoseconds.
struct PacketTime {
  int64_t now;
  int64_t duplicate_window;  // a mirror's copy follows its original sooner than this
  int64_t timeout;           // a requester waits at least this long before it resends unasked
};

// How the tracker classified a packet.
enum Step { kUnsequenced, kCopy, kLate, kResend, kNewRequest, kFirstRequest, kNewReply, kNewNak };

// How far `a` is ahead of `b`, on the circle of 24-bit numbers.
SHARED_FN int32_t psn_diff(uint32_t a, uint32_t b) {
  return (int32_t)((a - b) << 8) >> 8;
}

SHARED_FN bool has_timed_out(const struct LastFrame* last, const struct PacketTime* at) {
  return at->now - last->at >= at->timeout;
}

// Whether a frame can have left its sender no later than `last` did. Most NICs increment the IPv4
// ID for every packet, resends included. Otherwise only timing separates a duplicate from a resend.
SHARED_FN bool may_be_old(const struct LastFrame* last, const struct Packet* packet,
                          const struct PacketTime* at) {
  const uint16_t age = (uint16_t)(last->ip_id - packet->ip_id);
  if (last->ids != kIdsAdvance) return age == 0 && at->now - last->at < at->duplicate_window;
  // During a long idle time, the NIC's other flows can make the IPv4 ID wrap.
  return age < (has_timed_out(last, at) ? 0x100 : 0x2000);
}

SHARED_FN void remember(struct LastFrame* last, const struct Packet* packet,
                        const struct PacketTime* at) {
  const bool advances = last->ids == kNoFrameYet ? packet->ip_id > 1 : packet->ip_id != last->ip_id;
  last->ids = advances ? kIdsAdvance : kIdsConstant;
  last->ip_id = packet->ip_id;
  last->psn = packet->psn;
  last->at = at->now;
}

SHARED_FN bool gaps_include(const struct Gaps* gaps, uint32_t psn) {
  return gaps->count != 0 && psn_diff(psn, gaps->first) >= 0 && psn_diff(gaps->last, psn) >= 0;
}

// Notes that the `count` PSNs before `psn` were skipped.
SHARED_FN void open_gap(struct Flow* flow, struct Gaps* gaps, uint32_t psn, uint32_t count) {
  enum { kMaxInFlight = 1024 };
  const uint32_t first = psn - count;
  if (gaps->count == 0 || (uint32_t)psn_diff(first, gaps->last) > kMaxInFlight) {
    gaps->first = first;
    gaps->count = 0;
  }
  gaps->last = psn - 1;
  gaps->count += count;
  flow->counts.missed += count;
}

// Removes `count` skipped PSNs from the capture's losses: they arrived late, or the network lost
// them.
SHARED_FN void close_gap(struct Flow* flow, struct Gaps* gaps, uint32_t count) {
  gaps->count -= count < gaps->count ? count : gaps->count;
  flow->counts.missed -= count < flow->counts.missed ? count : flow->counts.missed;
}

// Closes the gaps that resending from `psn` fills, and returns whether there were any.
SHARED_FN bool refill_gaps(struct Flow* flow, struct Gaps* gaps, uint32_t psn) {
  const int32_t reach = psn_diff(gaps->last, psn) + 1;
  if (gaps->count == 0 || reach <= 0) return false;
  close_gap(flow, gaps, (uint32_t)reach < gaps->count ? (uint32_t)reach : gaps->count);
  gaps->count = 0;
  return true;
}

SHARED_FN void take_back(uint64_t* count) {
  if (*count != 0) --*count;
}

SHARED_END
