// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The maps that flows.bpf.c fills and live_flows.cpp reads.
#pragma once

#include "xdp/shared/flow.h"

SHARED_BEGIN

// The index is a hash table whose buckets are cache lines. An entry holds a flow's id, with some
// bits of its hash above it, or 0. A search tries the whole bucket, so removal needs no tombstone.
enum { kIdBits = 21, kIdMask = (1 << kIdBits) - 1, kBucketEntries = 16 };

struct Bucket {
  uint32_t entries[kBucketEntries];
};

SHARED_FN uint32_t bucket_number(uint64_t hash) {
  return (uint32_t)(hash >> 44);
}

SHARED_FN uint32_t index_tag(uint64_t hash) {
  return (uint32_t)(hash >> 29) << kIdBits;
}

struct FastCounts {
  uint64_t packets;
  uint64_t bytes;
};

// The fast path's state: one cache line, which is all that an expected request touches.
struct FastPath {
  uint64_t signature;  // of the expected headers, or 0 while disarmed

  // These are added to the flow's own counts only by whoever reads them.
  struct FastCounts own;  // by `cpu`, which so needs no atomic operation
  uint64_t payload_bytes;
  uint64_t messages;

  uint32_t next;
  uint32_t awaited;
  uint32_t tick;  // of the latest request
  uint32_t wake_tick;
  uint8_t wake_traits;  // the timer needs such a request, from `wake_tick` on
  uint8_t leaves_hints;
  uint16_t ip_id;
  uint16_t previous_ip_id;
  uint16_t cpu;  // that added the flow. A NIC keeps each flow on one
};

// Times one message of a flow, and up to two at a time of the requests sent meanwhile. A mark packs
// a PSN and a time into one word, so that the CPU that handles the reply reads both atomically.
struct SampleTimer {
  uint32_t running;
  uint32_t started_tick;
  uint64_t earliest;  // mark
  uint64_t latest;    // mark: an ACK may be coalesced, and name only the last of a burst
  uint64_t message;   // mark: the number of its last packet, and the time of its first
  uint64_t began_ns;
  uint16_t earliest_bytes;
  uint16_t latest_bytes;
  uint16_t marks_left;
  uint16_t is_fetch;
};

struct LiveFlow {
  struct SampleTimer timer;
  struct Flow flow;
  struct FastCounts guests;  // the fast path's, on other CPUs
};

struct TimeSample {
  uint32_t ns;
  uint16_t payload_bytes;
  uint8_t reply_ttl;
  uint8_t is_completion;
};

enum { kRingSamples = 32 };

// A flow's latest times. The reader remembers how many it has taken.
struct SampleRing {
  uint64_t written;
  struct TimeSample samples[kRingSamples];
};

#ifdef __cplusplus
static_assert(sizeof(Bucket) == 64 && sizeof(FastPath) == 64);
static_assert(sizeof(LiveFlow) == 496 && sizeof(SampleRing) == 264);
#endif

SHARED_END
