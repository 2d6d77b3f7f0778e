// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows RoCE v2 flows in XDP. User space reads the maps when it likes, and is sent no events.
//
// A function that is not static is so that the verifier checks it once, by itself. The verifier
// then takes its pointer arguments to be possibly null.
#include "xdp/bpf/fast_path.h"
#include "xdp/shared/parser.h"
#include "xdp/shared/tracker.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile int action = XDP_PASS;

// Excludes the packets that took the fast path.
ARRAY(frames, BPF_MAP_TYPE_PERCPU_ARRAY, struct FrameCounts, 1, 0);

SHARED_FN struct PacketTime moment_of(uint64_t tick) {
  // Packets that are two ticks apart are at least one tick's time apart.
  const int64_t two_ticks = 2 * (int64_t)tick_ns;
  return (struct PacketTime){
      .now = (int64_t)(tick * tick_ns), .duplicate_window = two_ticks, .timeout = two_ticks};
}

__noinline int on_request(struct LiveFlow* live, const struct Packet* packet, uint64_t tick) {
  if (live == NULL || packet == NULL) return 0;
  catch_up(live->flow.id, tick);
  const struct PacketTime at = moment_of(tick);
  const enum Step step = follow_request(NULL, &live->flow, packet, &at);
  count_packet(&live->flow, packet, step);
  if (step == kCopy) return 0;

  disarm_fast_path(live->flow.id);
  if (step == kResend || step == kFirstRequest) live->timer.running = false;
  if (step != kNewRequest && step != kFirstRequest) return 0;
  const bool expects_replies = live->flow.requests.answered || hints_every_request(&live->flow);
  if (expects_replies) time_request(&live->timer, packet, (uint32_t)tick);
  return arm_fast_path(live, packet, (uint32_t)tick);
}

__noinline int on_reply(struct LiveFlow* live, const struct Packet* packet, uint64_t tick) {
  if (live == NULL || packet == NULL) return 0;
  const struct PacketTime at = moment_of(tick);
  struct Flow* requester = NULL;
  const enum Step step = follow_reply(NULL, &live->flow, packet, &at, &requester);
  count_packet(&live->flow, packet, step);
  if (requester == NULL) return 0;

  struct SampleTimer* timer = &container_of(requester, struct LiveFlow, flow)->timer;
  if (step == kNewNak) timer->running = false;
  if (step == kNewReply && timer->running) time_reply(requester->id, packet);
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

__noinline int parse(struct xdp_md* context, struct Layer* layer, struct Packet* packet) {
  return layer != NULL && packet != NULL && parse_from(context, layer, packet);
}

__noinline int track(struct xdp_md* context) {
  const uint32_t only = 0;
  struct FrameCounts* counts = bpf_map_lookup_elem(&frames, &only);
  struct Layer layer = {0, kEtherBridged};
  struct Packet packet = {};
  for (int depth = 0; depth < kMaxLayers && parse(context, &layer, &packet); depth++) {
  }
  const bool is_tunnelled = layer.offset != 0;
  if (counts == NULL || (is_tunnelled && take_fast_path(&packet))) return 0;
  count_frame(counts, &packet);
  if (!belongs_to_a_flow(&packet)) return 0;

  struct LiveFlow* live = by_id(&flows, find_or_add_id(&packet.key));
  if (live == NULL) {
    counts->untracked++;
  } else if (packet.traits & kRequest) {
    on_request(live, &packet, bpf_jiffies64());
  } else if (packet.traits & kReply) {
    on_reply(live, &packet, bpf_jiffies64());
  } else {
    on_other(live, &packet);
  }
  return 0;
}

SEC("xdp.frags")
int graylink_flows(struct xdp_md* context) {
  // This packet's address is passed to no function, so the compiler computes only the fields that
  // the fast path needs.
  struct Layer layer = {0, kEtherBridged};
  struct Packet packet = {};
  parse_from(context, &layer, &packet);
  if (RARELY(!take_fast_path(&packet))) track(context);
  return action;
}
