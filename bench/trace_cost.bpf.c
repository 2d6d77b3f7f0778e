// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The peer of bench/trace_cost.py: an fentry and an fexit that only time a call. It stores the
// start by thread and adds the time up, with no histogram and no deletion.
#include <linux/bpf.h>

// After the kernel's types, which it uses.
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 total_ns = 0;

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1024);
  __type(key, __u32);
  __type(value, __u64);
} starts SEC(".maps");

static __always_inline int start(void) {
  const __u32 thread = bpf_get_current_pid_tgid();
  const __u64 now = bpf_ktime_get_ns();
  bpf_map_update_elem(&starts, &thread, &now, BPF_ANY);
  return 0;
}

static __always_inline int stop(void) {
  const __u32 thread = bpf_get_current_pid_tgid();
  const __u64* began = bpf_map_lookup_elem(&starts, &thread);
  if (began) total_ns += bpf_ktime_get_ns() - *began;
  return 0;
}

SEC("fentry/ib_uverbs_ioctl")
int ioctl_start(void* context) {
  return start();
}

SEC("fexit/ib_uverbs_ioctl")
int ioctl_stop(void* context) {
  return stop();
}

SEC("fentry/ib_uverbs_write")
int write_start(void* context) {
  return start();
}

SEC("fexit/ib_uverbs_write")
int write_stop(void* context) {
  return stop();
}
