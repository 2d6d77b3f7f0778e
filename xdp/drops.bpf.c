// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Counts the RoCE packets that the kernel frees as drops, by who freed them and why.
#include <linux/bpf.h>

// After the kernel's types, which they use.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "xdp/shared/drop.h"
#include "xdp/shared/parser.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Before Linux 5.17 the tracepoint has no third argument.
const volatile uint32_t has_reasons = true;

uint64_t overflows = 0;

// Only the fields that are used. CO-RE finds them in the running kernel.
struct ns_common {
  unsigned int inum;
} __attribute__((preserve_access_index));

struct net {
  struct ns_common ns;
} __attribute__((preserve_access_index));

typedef struct {
  struct net* net;
} __attribute__((preserve_access_index)) possible_net_t;

struct net_device {
  char name[16];
  possible_net_t nd_net;
} __attribute__((preserve_access_index));

struct sk_buff {
  struct net_device* dev;
  __be16 protocol;
  __u16 network_header;
  unsigned int tail;
  unsigned char* head;
} __attribute__((preserve_access_index));

enum { kCopiedBytes = 256, kUnsetHeader = 0xffff };

// Outside a packet, the verifier learns no bound from comparing pointers. So the buffer covers the
// furthest offset that the parser could reach without bounds checks.
struct Scratch {
  uint8_t bytes[8192];
  uint64_t size;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, uint32_t);
  __type(value, struct Scratch);
} scratch SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, kMaxDropSites);
  __type(key, struct DropSite);
  __type(value, struct DropTally);
} sites SEC(".maps");

// Not static, so that the verifier checks it once and not for each layer.
__noinline int parse_copy(const struct Scratch* copy, struct Layer* layer, struct Packet* packet) {
  if (copy == NULL || layer == NULL || packet == NULL) return false;
  const uint64_t size = copy->size;
  return size <= kCopiedBytes && parse_layer(copy->bytes, copy->bytes + size, 0, layer, packet);
}

SHARED_FN bool is_roce(const struct sk_buff* skb) {
  const uint32_t only = 0;
  struct Scratch* copy = bpf_map_lookup_elem(&scratch, &only);
  const uint64_t start = BPF_CORE_READ(skb, network_header);
  const uint64_t tail = BPF_CORE_READ(skb, tail);
  if (copy == NULL || start == kUnsetHeader || tail <= start) return false;
  const uint64_t size = tail - start < kCopiedBytes ? tail - start : kCopiedBytes;
  if (bpf_probe_read_kernel(copy->bytes, size, BPF_CORE_READ(skb, head) + start) != 0) return false;
  copy->size = size;

  // A packet that is dropped on its way out may have no protocol yet.
  const uint16_t protocol = bpf_ntohs(BPF_CORE_READ(skb, protocol));
  struct Layer layer = {0, protocol != 0 ? protocol : ip_version_type(copy->bytes[0])};
  struct Packet packet = {};
  for (int depth = 0; depth < kMaxLayers && parse_copy(copy, &layer, &packet); depth++) {
  }
  return belongs_to_a_flow(&packet) || packet.kind == kRoceV2Unreadable || packet.kind == kRoceV1;
}

// The kernel names the function itself, which works where kallsyms hides its addresses.
SHARED_FN struct DropTally* add_site(const struct DropSite* site) {
  static const char kSymbol[] = "%ps";
  struct DropTally tally = {};
  __u64 location = site->location;
  bpf_snprintf(tally.symbol, sizeof tally.symbol, kSymbol, &location, sizeof location);
  bpf_map_update_elem(&sites, site, &tally, BPF_NOEXIST);
  return bpf_map_lookup_elem(&sites, site);
}

SEC("raw_tp/kfree_skb")
int graylink_drops(struct bpf_raw_tracepoint_args* context) {
  const struct sk_buff* skb = (const struct sk_buff*)context->args[0];
  if (!is_roce(skb)) return 0;

  struct DropSite site = {.location = context->args[1]};
  if (has_reasons) site.reason = (uint32_t)context->args[2];
  const struct net_device* device = BPF_CORE_READ(skb, dev);
  if (device != NULL) {
    bpf_core_read_str(site.interface, sizeof site.interface, &device->name);
    site.network = BPF_CORE_READ(device, nd_net.net, ns.inum);
  }

  struct DropTally* tally = bpf_map_lookup_elem(&sites, &site);
  if (tally == NULL) tally = add_site(&site);
  __sync_fetch_and_add(tally != NULL ? &tally->packets : &overflows, 1);
  return 0;
}
