// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The maps that flows.bpf.c fills and live_flows.cpp reads.
#pragma once

#include "xdp/shared/flow.h"

SHARED_BEGIN

// The index is a hash table with open addressing. An entry holds a flow's id, with some bits of
// its hash above it, or 0. A search never stops at an empty entry, so removal needs no tombstone.
enum { kIdBits = 21, kIdMask = (1 << kIdBits) - 1, kMostProbes = 16, kEntriesPerFlow = 4 };

SHARED_FN uint32_t index_start(uint64_t hash) {
  return (uint32_t)(hash >> 40);
}

SHARED_FN uint32_t index_tag(uint64_t hash) {
  return (uint32_t)(hash >> 29) << kIdBits;
}

// Times one message of a flow, and up to two of the requests that go out meanwhile. A mark holds
// a sequence number and a time in one word, so that the CPU of the reply cannot read half of it.
struct Stopwatch {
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
  struct Stopwatch stopwatch;
  struct Flow flow;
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

struct CpuState {
  struct FrameCounts frames;
  uint32_t tick;
  uint32_t clock_reads;  // during that tick
};

#ifdef __cplusplus
static_assert(sizeof(Stopwatch) == 48 && sizeof(SampleRing) == 264 && sizeof(LiveFlow) % 8 == 0);
#endif

SHARED_END
