// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows RoCE v2 flows in XDP. User space reads the maps when it likes, and is sent no events.
//
// The functions that are not static are so that the verifier checks each once, by itself. It then
// takes their pointer arguments to be possibly null.
#include <linux/bpf.h>

// After the kernel's types, which it uses.
#include <bpf/bpf_helpers.h>

#include "xdp/shared/live.h"
#include "xdp/shared/parser.h"
#include "xdp/shared/tracker.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile uint32_t action = XDP_PASS;
const volatile uint32_t max_flows = 1;
const volatile uint32_t index_mask = 0;
const volatile uint32_t tick_ns = 1;

// The highest id handed out. Ids that user space frees come back through `free_ids`.
uint64_t ids_used = 0;

#define ARRAY(name, kind, element, entries, flags) \
  struct {                                         \
    __uint(type, kind);                            \
    __uint(max_entries, entries);                  \
    __uint(map_flags, flags);                      \
    __type(key, uint32_t);                         \
    __type(value, element);                        \
  } name SEC(".maps")

// Arrays, because the verifier turns their look-ups into arithmetic. A hash map's look-up alone
// would cost as much as the rest of this program. The loader sizes the first three.
ARRAY(flow_index, BPF_MAP_TYPE_ARRAY, uint64_t, 1, BPF_F_MMAPABLE);
ARRAY(flows, BPF_MAP_TYPE_ARRAY, struct LiveFlow, 1, BPF_F_MMAPABLE);
ARRAY(rings, BPF_MAP_TYPE_ARRAY, struct SampleRing, 1, BPF_F_MMAPABLE);
ARRAY(hints, BPF_MAP_TYPE_ARRAY, struct Hint, kHints, 0);
ARRAY(cpus, BPF_MAP_TYPE_PERCPU_ARRAY, struct CpuState, 1, 0);

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __uint(max_entries, 1);
  __type(value, uint32_t);
} free_ids SEC(".maps");

// ---- The flow table

SHARED_FN struct LiveFlow* live_flow(uint32_t id) {
  const uint32_t place = id - 1;
  return bpf_map_lookup_elem(&flows, &place);
}

SHARED_FN struct Flow* flow_by_id(struct Table* table, uint32_t id) {
  struct LiveFlow* live = live_flow(id);
  return live == NULL ? NULL : &live->flow;
}

SHARED_FN struct Hint* hint_at(struct Table* table, uint32_t index) {
  return bpf_map_lookup_elem(&hints, &index);
}

SHARED_FN uint64_t* index_entry(uint64_t hash, uint32_t probe) {
  const uint32_t place = (index_start(hash) + probe) & index_mask;
  return bpf_map_lookup_elem(&flow_index, &place);
}

// The flow that an entry of the index names, if it is this key's.
SHARED_FN struct LiveFlow* match(uint32_t entry, uint64_t hash, const struct FlowKey* key) {
  if ((entry & ~kIdMask) != index_tag(hash)) return NULL;
  struct LiveFlow* live = live_flow(entry & kIdMask);
  return live != NULL && same_key(&live->flow.key, key) ? live : NULL;
}

SHARED_FN uint32_t take_id(void) {
  uint32_t id = 0;
  if (ids_used < max_flows) {
    const uint64_t fresh = __sync_add_and_fetch(&ids_used, 1);
    if (fresh <= max_flows) return (uint32_t)fresh;
  }
  return bpf_map_pop_elem(&free_ids, &id) == 0 ? id : 0;
}

// Two CPUs that add one flow try the same entries in the same order, so the loser meets the winner.
__noinline uint32_t add_flow(const struct FlowKey* key, uint64_t hash) {
  const uint32_t id = take_id();
  struct Flow* flow = flow_by_id(NULL, id);
  if (key == NULL || flow == NULL) return 0;
  flow->key = *key;
  flow->id = id;
  uint32_t winner = 0;
  for (uint32_t probe = 0; probe < kMostProbes; probe++) {
    uint64_t* entry = index_entry(hash, probe);
    if (entry == NULL) break;
    const uint32_t held = (uint32_t)__sync_val_compare_and_swap(entry, 0, index_tag(hash) | id);
    if (held == 0) return id;
    if (match(held, hash, key) == NULL) continue;
    winner = held & kIdMask;
    break;
  }
  flow->id = 0;
  bpf_map_push_elem(&free_ids, &id, 0);
  return winner;
}

// Returns the flow's id, or 0 if there is no room for it.
__noinline uint32_t search_or_add(const struct FlowKey* key, uint64_t hash) {
  if (key == NULL) return 0;
  for (uint32_t probe = 0; probe < kMostProbes; probe++) {
    const uint64_t* entry = index_entry(hash, probe);
    if (entry == NULL) break;
    const uint32_t held = (uint32_t)*entry;
    if (match(held, hash, key) != NULL) return held & kIdMask;
  }
  return add_flow(key, hash);
}

SHARED_FN struct LiveFlow* find_or_add_live(const struct FlowKey* key) {
  const uint64_t hash = hash_of_key(key);
  const uint64_t* first = index_entry(hash, 0);
  struct LiveFlow* live = first == NULL ? NULL : match((uint32_t)*first, hash, key);
  return RARELY(live == NULL) ? live_flow(search_or_add(key, hash)) : live;
}

SHARED_FN struct Flow* find_or_add_flow(struct Table* table, const struct FlowKey* key) {
  return flow_by_id(table, search_or_add(key, hash_of_key(key)));
}

// ---- Sampled timing
//
// Reading the clock costs about as much as all else that a packet needs. So a flow starts its
// stopwatch at most once a tick, and a CPU reads the clock for only so many requests a tick.

enum { kClockReadsPerTick = 128, kMarksPerRun = 16, kTimeBits = 40, kGiveUpNs = 1000000000 };

SHARED_FN struct CpuState* this_cpu(void) {
  const uint32_t only = 0;
  return bpf_map_lookup_elem(&cpus, &only);
}

SHARED_FN bool may_read_clock(const struct CpuState* cpu, uint32_t tick) {
  return cpu->tick != tick || cpu->clock_reads < kClockReadsPerTick;
}

SHARED_FN uint64_t read_clock(struct CpuState* cpu, uint32_t tick) {
  cpu->clock_reads = cpu->tick == tick ? cpu->clock_reads + 1 : 1;
  cpu->tick = tick;
  return bpf_ktime_get_ns();
}

SHARED_FN uint64_t make_mark(uint32_t psn, uint64_t ns) {
  return (uint64_t)psn << kTimeBits | (ns & ((1ULL << kTimeBits) - 1)) | 1;
}

SHARED_FN int32_t beyond_mark(uint32_t psn, uint64_t mark) {
  return psn_diff(psn, (uint32_t)(mark >> kTimeBits));
}

SHARED_FN void start_stopwatch(struct Stopwatch* watch, uint32_t tick, uint64_t now) {
  watch->earliest = watch->latest = watch->message = 0;
  watch->began_ns = now;
  watch->started_tick = tick;
  watch->marks_left = kMarksPerRun;
  watch->running = true;
}

__noinline int time_request(struct LiveFlow* live, const struct Packet* request, uint32_t tick) {
  struct CpuState* cpu = this_cpu();
  if (live == NULL || request == NULL || cpu == NULL) return 0;
  struct Stopwatch* watch = &live->stopwatch;
  const uint32_t ticks = tick - watch->started_tick;
  uint64_t now = 0;
  if (!watch->running || (uint64_t)ticks * tick_ns > kGiveUpNs) {
    watch->running = false;
    if (!(request->traits & kFirst) || ticks == 0 || !may_read_clock(cpu, tick)) return 0;
    now = read_clock(cpu, tick);
    start_stopwatch(watch, tick, now);
  }

  if (request->traits & kLast && watch->message == 0) {
    watch->is_fetch = (request->traits & kFetch) != 0;
    watch->message = make_mark(request->psn, watch->began_ns);
  }
  if (!(request->traits & kWantsReply) || watch->marks_left == 0) return 0;
  watch->marks_left--;
  if (watch->earliest == 0) {
    watch->earliest_bytes = (uint16_t)request->payload_bytes;
    watch->earliest = make_mark(request->psn, now != 0 ? now : read_clock(cpu, tick));
  } else if (may_read_clock(cpu, tick)) {
    watch->latest_bytes = (uint16_t)request->payload_bytes;
    watch->latest = make_mark(request->psn, read_clock(cpu, tick));
  }
  return 0;
}

SHARED_FN void record(uint32_t id, uint64_t mark, uint64_t now, struct TimeSample sample) {
  const uint32_t place = id - 1;
  struct SampleRing* ring = bpf_map_lookup_elem(&rings, &place);
  const uint64_t ns = ((now | 1) - mark) & ((1ULL << kTimeBits) - 1);
  if (ring == NULL || ns > UINT32_MAX) return;
  sample.ns = (uint32_t)ns;
  ring->samples[ring->written & (kRingSamples - 1)] = sample;
  __sync_fetch_and_add(&ring->written, 1);
}

__noinline int time_reply(uint32_t asker_id, const struct Packet* reply) {
  struct LiveFlow* asker = live_flow(asker_id);
  if (asker == NULL || reply == NULL) return 0;
  struct Stopwatch* watch = &asker->stopwatch;
  const uint64_t earliest = watch->earliest;
  const uint64_t latest = watch->latest;
  const uint64_t message = watch->message;
  const bool names_earliest = earliest != 0 && beyond_mark(reply->psn, earliest) == 0;
  const bool names_latest = latest != 0 && beyond_mark(reply->psn, latest) == 0;
  const bool completes = message != 0 && beyond_mark(reply->psn, message) >= 0 &&
                         (!watch->is_fetch || reply->traits & kLast);
  if (!names_earliest && !names_latest && !completes) return 0;

  const uint64_t now = bpf_ktime_get_ns();
  struct TimeSample sample = {.reply_ttl = reply->ttl};
  if (names_earliest || names_latest) {
    const uint16_t sent = names_earliest ? watch->earliest_bytes : watch->latest_bytes;
    sample.payload_bytes = sent > reply->payload_bytes ? sent : (uint16_t)reply->payload_bytes;
    record(asker_id, names_earliest ? earliest : latest, now, sample);
    if (names_earliest) watch->earliest = 0;
    if (names_latest) watch->latest = 0;
  }
  if (completes) {
    sample.is_completion = true;
    record(asker_id, message, now, sample);
    watch->running = false;
  }
  return 0;
}

// ---- One packet

SHARED_FN struct Moment moment_of(uint64_t tick) {
  // Two ticks apart are at least one tick's time apart.
  return (struct Moment){(int64_t)(tick * tick_ns), 2 * (int64_t)tick_ns, 2 * (int64_t)tick_ns};
}

__noinline int on_request(struct LiveFlow* live, const struct Packet* packet,
                          const struct CpuState* cpu) {
  if (live == NULL || packet == NULL || cpu == NULL) return 0;
  const uint64_t tick = bpf_jiffies64();
  const struct Moment at = moment_of(tick);
  const enum Step step = follow_request(NULL, &live->flow, packet, &at);
  count_packet(&live->flow, packet, step);

  struct Stopwatch* watch = &live->stopwatch;
  if (RARELY(step != kNewRequest)) {
    if (step == kResend || step == kFirstRequest) watch->running = false;
    if (step != kFirstRequest) return 0;
  }
  const bool is_incomplete = watch->running && (watch->message == 0 || watch->earliest == 0);
  if (RARELY(is_incomplete || may_read_clock(cpu, (uint32_t)tick)) && packet->transport != kUc) {
    time_request(live, packet, (uint32_t)tick);
  }
  return 0;
}

__noinline int on_reply(struct LiveFlow* live, const struct Packet* packet) {
  if (live == NULL || packet == NULL) return 0;
  const struct Moment at = moment_of(bpf_jiffies64());
  struct Flow* asker = NULL;
  const enum Step step = follow_reply(NULL, &live->flow, packet, &at, &asker);
  count_packet(&live->flow, packet, step);
  if (asker == NULL) return 0;

  struct Stopwatch* watch = &((struct LiveFlow*)((char*)asker - sizeof *watch))->stopwatch;
  if (RARELY(step == kNewNak)) watch->running = false;
  if (RARELY(watch->running) && step == kNewReply) time_reply(asker->id, packet);
  return 0;
}

__noinline int on_other(struct LiveFlow* live, const struct Packet* packet) {
  if (live == NULL || packet == NULL) return 0;
  count_packet(&live->flow, packet, follow_other(NULL, &live->flow, packet));
  return 0;
}

// The headers of a frame that spans several buffers are in the first, and IP gives its length.
SHARED_FN bool parse_from(const struct xdp_md* context, struct Layer* layer,
                          struct Packet* packet) {
  const uint8_t* frame = (const uint8_t*)(long)context->data;
  const uint8_t* end = (const uint8_t*)(long)context->data_end;
  return parse_layer(frame, end, (uint32_t)(end - frame), layer, packet);
}

__noinline int parse_tunnelled(struct xdp_md* context, struct Layer* layer, struct Packet* packet) {
  return layer != NULL && packet != NULL && parse_from(context, layer, packet);
}

__noinline int parse(struct xdp_md* context, struct Packet* packet) {
  struct Layer layer = {0, kEtherBridged};
  if (packet == NULL || !RARELY(parse_from(context, &layer, packet))) return 0;
  struct Layer inner = layer;
  for (int depth = 1; depth < kMaxLayers && parse_tunnelled(context, &inner, packet); depth++) {
  }
  return 0;
}

SEC("xdp.frags")
int graylink_flows(struct xdp_md* context) {
  struct Packet packet = {};
  struct CpuState* cpu = this_cpu();
  if (cpu == NULL) return (int)action;
  parse(context, &packet);
  count_frame(&cpu->frames, &packet);
  if (!belongs_to_a_flow(&packet)) return (int)action;

  struct LiveFlow* live = find_or_add_live(&packet.key);
  if (live == NULL) {
    cpu->frames.untracked++;
  } else if (packet.traits & kRequest) {
    on_request(live, &packet, cpu);
  } else if (packet.traits & kReply) {
    on_reply(live, &packet);
  } else {
    on_other(live, &packet);
  }
  return (int)action;
}
