// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// BPF_PROG_TEST_RUN repeats one frame, so a driver rewrites it into the next packet of some
// connection, and then jumps to the program that is being measured.
#include <linux/bpf.h>

// After the kernel's types, which they use.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

enum { kMaxConnections = 1 << 14, kWriteOnly = 0x0a, kAck = 0x11, kWantsAck = 1U << 31 };

const volatile __u32 connections = 1;
const volatile __u32 at_random = 0;
const volatile __u32 requests_per_ack = 0;  // 0 for no ACKs

__u32 target = 0;
__u64 turn = 0;
// By target: each connection's requests so far, times two, plus one if an ACK is due.
__u32 progress[2][kMaxConnections];

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, __u32);
} targets SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} packets SEC(".maps");

SEC("xdp.frags")
int count_and_pass(struct xdp_md* context) {
  const __u32 only = 0;
  __u64* count = bpf_map_lookup_elem(&packets, &only);
  if (count) ++*count;
  return XDP_PASS;
}

SEC("xdp.frags")
int drive(struct xdp_md* context) {
  __u8* frame = (__u8*)(long)context->data;
  if (frame + 58 > (__u8*)(long)context->data_end) return XDP_ABORTED;
  turn = at_random ? turn * 6364136223846793005 + 1442695040888963407 : (turn + 1) % connections;
  const __u32 connection = (at_random ? (turn >> 32) * connections >> 32 : turn) % kMaxConnections;
  __u32* state = &progress[target & 1][connection];

  const __u32 is_ack = *state & 1;
  const __u32 sent = (*state >> 1) + !is_ack;
  *state = sent << 1 | (!is_ack && requests_per_ack != 0 && sent % requests_per_ack == 0);
  const __u32 psn = (connection * 2654435761U + sent) & 0xffffff;
  const __u32 hosts[2] = {0x0a000000 + connection / 8, 0x0a010000 + connection / 8};

  *(__u16*)(frame + 18) = bpf_htons(sent);
  *(__u32*)(frame + 26) = bpf_htonl(is_ack ? hosts[1] : hosts[0]);
  *(__u32*)(frame + 30) = bpf_htonl(is_ack ? hosts[0] : hosts[1]);
  frame[42] = is_ack ? kAck : kWriteOnly;
  *(__u32*)(frame + 46) = bpf_htonl(0x100 + connection);
  *(__u32*)(frame + 50) = bpf_htonl(is_ack ? psn : psn | kWantsAck);
  bpf_tail_call(context, &targets, target);
  return XDP_ABORTED;
}
