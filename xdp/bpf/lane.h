// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Header prediction, as in TCP. Nearly every packet is the next request of a healthy flow, and
// with thousands of flows its cost is that of the memory it touches. Such a packet is counted in
// its flow's lane, and the flow catches up when something else needs it.
//
// A lane changes no result: it does what take_new_request() would have, later.
#pragma once

#include "xdp/bpf/stopwatch.h"

// The headers that must not change, as one word that is never 0.
SHARED_FN uint64_t signature_of(const struct Packet* packet, uint64_t hash) {
  const uint64_t route = packet->sport | packet->ttl << 16 | (uint64_t)packet->tos << 24;
  return (hash ^ (route << 4 | packet->transport << 1)) | 1;
}

// Counts the packet and returns true, if it is the one that its flow's lane expects.
SHARED_FN bool take_lane(const struct Packet* packet) {
  if ((packet->traits & (kRequest | kFetch)) != kRequest) return false;
  const uint64_t hash = hash_of_key(&packet->key);
  struct Lane* lane = by_id(&lanes, guess_id(hash));
  if (RARELY(lane == NULL || lane->signature != signature_of(packet, hash) ||
             lane->next != packet->psn)) {
    return false;
  }
  const uint32_t tick = (uint32_t)bpf_jiffies64();
  if (RARELY((int32_t)(tick - lane->wake_tick) >= 0 && packet->traits & lane->wake_traits)) {
    return false;
  }
  if (RARELY(is_hinted_number(packet->psn) && lane->leaves_hints)) return false;

  const uint32_t next = (packet->psn + 1) & 0xffffff;
  if (packet->traits & kWantsReply) lane->awaited = next;
  lane->previous_ip_id = lane->ip_id;
  lane->ip_id = packet->ip_id;
  lane->tick = tick;
  lane->next = next;
  lane->payload_bytes += packet->payload_bytes;
  lane->messages += (packet->traits & kLast) != 0;
  COUNT(lane->packets, 1);
  COUNT(lane->bytes, packet->wire_bytes);
  return true;
}

// Brings a flow's sequence up to its lane's. It only assigns, so two CPUs may do so at once.
__noinline int catch_up(uint32_t id, uint64_t tick) {
  struct Flow* flow = flow_by_id(NULL, id);
  const struct Lane* lane = by_id(&lanes, id);
  if (flow == NULL || lane == NULL || lane->signature == 0) return 0;
  struct Requests* requests = &flow->requests;
  const uint32_t next = lane->next;
  const uint32_t count = (next - requests->end) & 0xffffff;
  if (count == 0) return 0;

  requests->holes = count < kHoleBits ? requests->holes << count : 0;
  requests->next = requests->end = requests->written = next;
  requests->awaited = lane->awaited;
  requests->last.psn = next - 1;
  requests->last.ip_id = lane->ip_id;
  requests->last.ids = lane->ip_id != lane->previous_ip_id ? kIdsAdvance : kIdsConstant;
  requests->last.at = (int64_t)((tick - (int32_t)((uint32_t)tick - lane->tick)) * tick_ns);
  return 0;
}

SHARED_FN struct Flow* current_flow_by_id(struct Table* table, uint32_t id) {
  catch_up(id, bpf_jiffies64());
  return flow_by_id(table, id);
}

// After the tracker has taken a new request, opens the lane for the one that should follow.
__noinline int open_lane(const struct LiveFlow* live, const struct Packet* packet, uint32_t tick) {
  if (live == NULL || packet == NULL) return 0;
  const struct Flow* flow = &live->flow;
  struct Lane* lane = by_id(&lanes, flow->id);
  if (lane == NULL || packet->traits & kFetch || (packet->tos & kEcnMask) == kEcnMask ||
      packet->ttl != flow->requests.last.ttl || is_eager_to_pair(flow)) {
    return 0;
  }
  const uint16_t awaited = awaited_traits(&live->stopwatch);
  const uint32_t rested_at = live->stopwatch.started_tick + ticks_between_runs + 1;
  // Without replies there is nothing to time.
  lane->wake_traits = !flow->requests.answered ? 0 : awaited != 0 ? awaited : kFirst;
  // A stopwatch that is past its rest and still running is looked at again after another.
  lane->wake_tick = awaited != 0                      ? tick
                    : (int32_t)(rested_at - tick) > 0 ? rested_at
                                                      : tick + ticks_between_runs + 1;
  lane->leaves_hints = needs_a_peer(flow);
  lane->next = flow->requests.end & 0xffffff;
  lane->awaited = flow->requests.awaited;
  lane->ip_id = packet->ip_id;
  lane->signature = signature_of(packet, hash_of_key(&packet->key));
  return 0;
}

SHARED_FN void close_lane(uint32_t id) {
  struct Lane* lane = by_id(&lanes, id);
  if (lane != NULL) lane->signature = 0;
}

// The caller may start the flow's sequence again, so the lane must expect nothing.
SHARED_FN struct Flow* find_or_add_flow(struct Table* table, const struct FlowKey* key) {
  const uint32_t id = find_or_add_id(key);
  close_lane(id);
  return flow_by_id(table, id);
}
