// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Sampled timing. Reading the clock costs more than all else that most packets need, so a flow
// times only one message in each interval.
#pragma once

#include "xdp/bpf/flow_table.h"

const volatile uint32_t tick_ns = 1;

// User space lengthens this interval as more flows become active.
uint32_t ticks_between_runs = 0;

enum { kMarksPerRun = 16, kGiveUpNs = 1000000000, kTimeBits = 40 };

SHARED_FN uint64_t low_time_bits(uint64_t ns) {
  return ns & ((1ULL << kTimeBits) - 1);
}

// Never 0, which means no mark.
SHARED_FN uint64_t make_mark(uint32_t psn, uint64_t ns) {
  return (uint64_t)psn << kTimeBits | low_time_bits(ns) | 1;
}

SHARED_FN int32_t beyond_mark(uint32_t psn, uint64_t mark) {
  return psn_diff(psn, (uint32_t)(mark >> kTimeBits));
}

SHARED_FN bool may_start(const struct SampleTimer* timer, uint32_t tick) {
  const uint32_t ticks = tick - timer->started_tick;
  if (timer->began_ns == 0) return true;
  return ticks > ticks_between_runs && (!timer->running || (uint64_t)ticks * tick_ns > kGiveUpNs);
}

// The traits of the requests that a running timer still has to see.
SHARED_FN uint16_t awaited_traits(const struct SampleTimer* timer) {
  if (!timer->running) return 0;
  return (timer->message == 0 ? kLast : 0) | (timer->marks_left != 0 ? kWantsReply : 0);
}

__noinline int time_request(struct SampleTimer* timer, const struct Packet* request,
                            uint32_t tick) {
  if (timer == NULL || request == NULL) return 0;
  const bool starts = request->traits & kFirst && may_start(timer, tick);
  if (starts) {
    *timer = (struct SampleTimer){.running = true,
                                  .started_tick = tick,
                                  .began_ns = bpf_ktime_get_ns(),
                                  .marks_left = kMarksPerRun};
  }
  const uint16_t wanted = request->traits & awaited_traits(timer);
  if (wanted & kLast) {
    timer->is_fetch = (request->traits & kFetch) != 0;
    timer->message = make_mark(request->psn, timer->began_ns);
  }
  if (!(wanted & kWantsReply)) return 0;

  const uint64_t mark = make_mark(request->psn, starts ? timer->began_ns : bpf_ktime_get_ns());
  timer->marks_left--;
  if (timer->earliest == 0) {
    timer->earliest_bytes = (uint16_t)request->payload_bytes;
    timer->earliest = mark;
  } else {
    timer->latest_bytes = (uint16_t)request->payload_bytes;
    timer->latest = mark;
  }
  return 0;
}

SHARED_FN void record(struct SampleRing* ring, uint64_t mark, uint64_t now,
                      struct TimeSample sample) {
  const uint64_t ns = low_time_bits((now | 1) - mark);
  if (ns > UINT32_MAX) return;
  sample.ns = (uint32_t)ns;
  ring->samples[ring->written % kRingSamples] = sample;
  __sync_fetch_and_add(&ring->written, 1);
}

__noinline int time_reply(uint32_t requester_id, const struct Packet* reply) {
  struct LiveFlow* requester = by_id(&flows, requester_id);
  struct SampleRing* ring = by_id(&rings, requester_id);
  if (requester == NULL || ring == NULL || reply == NULL) return 0;
  struct SampleTimer* timer = &requester->timer;
  const uint64_t earliest = timer->earliest;
  const uint64_t latest = timer->latest;
  const uint64_t message = timer->message;
  const bool names_earliest = earliest != 0 && beyond_mark(reply->psn, earliest) == 0;
  const bool names_latest = latest != 0 && beyond_mark(reply->psn, latest) == 0;
  const bool completes = message != 0 && beyond_mark(reply->psn, message) >= 0 &&
                         (!timer->is_fetch || reply->traits & kLast);
  if (!names_earliest && !names_latest && !completes) return 0;

  const uint64_t now = bpf_ktime_get_ns();
  struct TimeSample sample = {.reply_ttl = reply->ttl};
  if (names_earliest || names_latest) {
    const uint16_t sent = names_earliest ? timer->earliest_bytes : timer->latest_bytes;
    sample.payload_bytes = sent > reply->payload_bytes ? sent : (uint16_t)reply->payload_bytes;
    record(ring, names_earliest ? earliest : latest, now, sample);
    if (names_earliest) timer->earliest = 0;
    if (names_latest) timer->latest = 0;
  }
  if (completes) {
    sample.is_completion = true;
    record(ring, message, now, sample);
    timer->running = false;
  }
  return 0;
}
