// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// A fast path by header prediction, as in TCP. Nearly every packet is the next request of a healthy
// flow, and with thousands of flows its cost is that of the memory it touches. Such a packet is
// counted in its flow's FastPath, and the flow catches up when something else needs it.
//
// The fast path changes no result: it does later what take_new_request() would have done.
#pragma once

#include "xdp/bpf/sample_timer.h"

// The headers that must not change, as one word that is never 0.
SHARED_FN uint64_t signature_of(const struct Packet* packet, uint64_t hash) {
  const uint64_t route = packet->sport | packet->ttl << 16 | (uint64_t)packet->tos << 24;
  return (hash ^ (route << 4 | packet->transport << 1)) | 1;
}

// Counts the packet and returns true, if it is the one that its flow's fast path expects.
SHARED_FN bool take_fast_path(const struct Packet* packet) {
  if ((packet->traits & (kRequest | kFetch)) != kRequest) return false;
  const uint64_t hash = hash_of_key(&packet->key);
  const uint32_t id = guess_id(hash);
  struct FastPath* fast = by_id(&fast_paths, id);
  if (RARELY(fast == NULL || fast->signature != signature_of(packet, hash) ||
             fast->next != packet->psn)) {
    return false;
  }
  const uint32_t tick = (uint32_t)bpf_jiffies64();
  if (RARELY((int32_t)(tick - fast->wake_tick) >= 0 && packet->traits & fast->wake_traits)) {
    return false;
  }
  if (RARELY(is_hinted_number(packet->psn) && fast->leaves_hints)) return false;

  const uint32_t next = (packet->psn + 1) & 0xffffff;
  if (packet->traits & kWantsReply) fast->awaited = next;
  fast->previous_ip_id = fast->ip_id;
  fast->ip_id = packet->ip_id;
  fast->tick = tick;
  fast->next = next;
  fast->payload_bytes += packet->payload_bytes;
  fast->messages += (packet->traits & kLast) != 0;
  if (USUALLY(fast->cpu == bpf_get_smp_processor_id())) {
    fast->own.packets++;
    fast->own.bytes += packet->wire_bytes;
    return true;
  }
  struct LiveFlow* live = by_id(&flows, id);
  if (live == NULL) return true;
  COUNT(live->guests.packets, 1);
  COUNT(live->guests.bytes, packet->wire_bytes);
  return true;
}

// Copies the fast path's sequence state into the flow. It only assigns, so two CPUs may run it at
// once.
__noinline int catch_up(uint32_t id, uint64_t tick) {
  struct Flow* flow = flow_by_id(NULL, id);
  const struct FastPath* fast = by_id(&fast_paths, id);
  if (flow == NULL || fast == NULL || fast->signature == 0) return 0;
  struct Requests* requests = &flow->requests;
  const uint32_t next = fast->next;
  const uint32_t count = (next - requests->end) & 0xffffff;
  if (count == 0) return 0;

  requests->holes = count < kHoleBits ? requests->holes << count : 0;
  requests->next = requests->end = requests->written = next;
  requests->awaited = fast->awaited;
  requests->last.psn = next - 1;
  requests->last.ip_id = fast->ip_id;
  requests->last.ids = fast->ip_id != fast->previous_ip_id ? kIdsAdvance : kIdsConstant;
  requests->last.at = (int64_t)((tick - (int32_t)((uint32_t)tick - fast->tick)) * tick_ns);
  return 0;
}

SHARED_FN struct Flow* current_flow_by_id(struct Table* table, uint32_t id) {
  catch_up(id, bpf_jiffies64());
  return flow_by_id(table, id);
}

// After the tracker has taken a new request, arms the fast path for the one that should follow.
__noinline int arm_fast_path(const struct LiveFlow* live, const struct Packet* packet,
                             uint32_t tick) {
  if (live == NULL || packet == NULL) return 0;
  const struct Flow* flow = &live->flow;
  struct FastPath* fast = by_id(&fast_paths, flow->id);
  if (fast == NULL || packet->traits & kFetch || (packet->tos & kEcnMask) == kEcnMask ||
      packet->ttl != flow->requests.last.ttl || hints_every_request(flow)) {
    return 0;
  }
  const uint16_t awaited = awaited_traits(&live->timer);
  const uint32_t due_at = live->timer.started_tick + ticks_between_runs + 1;
  // Without replies there is nothing to time.
  fast->wake_traits = !flow->requests.answered ? 0 : awaited != 0 ? awaited : kFirst;
  // If a timer is still running when the next sample is due, check again one interval later.
  fast->wake_tick = awaited != 0                   ? tick
                    : (int32_t)(due_at - tick) > 0 ? due_at
                                                   : tick + ticks_between_runs + 1;
  fast->leaves_hints = needs_a_peer(flow);
  fast->next = flow->requests.end & 0xffffff;
  fast->awaited = flow->requests.awaited;
  fast->ip_id = packet->ip_id;
  fast->signature = signature_of(packet, hash_of_key(&packet->key));
  return 0;
}

SHARED_FN void disarm_fast_path(uint32_t id) {
  struct FastPath* fast = by_id(&fast_paths, id);
  if (fast != NULL) fast->signature = 0;
}

// The caller may restart the flow's sequence, so its fast path is disarmed.
SHARED_FN struct Flow* find_or_add_flow(struct Table* table, const struct FlowKey* key) {
  const uint32_t id = find_or_add_id(key);
  disarm_fast_path(id);
  return flow_by_id(table, id);
}
