// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The maps that hold the flows, and the index that finds them.
#pragma once

#include <linux/bpf.h>

// After the kernel's types, which it uses.
#include <bpf/bpf_helpers.h>

#include "xdp/shared/live.h"
#include "xdp/shared/pairing.h"

const volatile uint32_t max_flows = 1;
const volatile uint32_t bucket_mask = 0;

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

// Arrays, because the verifier turns their look-ups into arithmetic, and user space can map them.
// The loader sets the sizes that are 1 here.
ARRAY(flow_index, BPF_MAP_TYPE_ARRAY, struct Bucket, 1, BPF_F_MMAPABLE);
ARRAY(flows, BPF_MAP_TYPE_ARRAY, struct LiveFlow, 1, BPF_F_MMAPABLE);
ARRAY(fast_paths, BPF_MAP_TYPE_ARRAY, struct FastPath, 1, BPF_F_MMAPABLE);
ARRAY(rings, BPF_MAP_TYPE_ARRAY, struct SampleRing, 1, BPF_F_MMAPABLE);
ARRAY(hints, BPF_MAP_TYPE_ARRAY, struct Hint, kHints, 0);

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __uint(max_entries, 1);
  __type(value, uint32_t);
} free_ids SEC(".maps");

// Null for the id 0.
SHARED_FN void* by_id(void* map, uint32_t id) {
  const uint32_t place = id - 1;
  return bpf_map_lookup_elem(map, &place);
}

SHARED_FN struct Flow* flow_by_id(struct Table* table, uint32_t id) {
  struct LiveFlow* live = by_id(&flows, id);
  return live == NULL ? NULL : &live->flow;
}

SHARED_FN struct Hint* hint_at(struct Table* table, uint32_t index) {
  return bpf_map_lookup_elem(&hints, &index);
}

SHARED_FN struct Bucket* bucket_of(uint64_t hash) {
  const uint32_t place = bucket_number(hash) & bucket_mask;
  return bpf_map_lookup_elem(&flow_index, &place);
}

// Flows start at different entries of their bucket, so that the first probe usually hits.
SHARED_FN uint32_t* probe(struct Bucket* bucket, uint64_t hash, uint32_t attempt) {
  return &bucket->entries[((hash >> 40) + attempt) % kBucketEntries];
}

SHARED_FN bool has_tag(uint32_t entry, uint64_t hash) {
  return (entry & ~kIdMask) == index_tag(hash);
}

// The id of the flow that probably has this hash, found without touching any flow.
SHARED_FN uint32_t guess_id(uint64_t hash) {
  enum { kGuesses = 5 };
  struct Bucket* bucket = bucket_of(hash);
  uint32_t entry = 0;
  for (uint32_t attempt = 0; bucket != NULL && attempt < kGuesses; attempt++) {
    entry = *probe(bucket, hash, attempt);
    if (USUALLY(has_tag(entry, hash))) break;
  }
  return entry & kIdMask;
}

SHARED_FN bool names_flow(uint32_t entry, uint64_t hash, const struct FlowKey* key) {
  if (!has_tag(entry, hash)) return false;
  const struct Flow* flow = flow_by_id(NULL, entry & kIdMask);
  return flow != NULL && same_key(&flow->key, key);
}

SHARED_FN uint32_t take_id(void) {
  uint32_t id = 0;
  if (ids_used < max_flows) {
    const uint64_t fresh = __sync_add_and_fetch(&ids_used, 1);
    if (fresh <= max_flows) return (uint32_t)fresh;
  }
  return bpf_map_pop_elem(&free_ids, &id) == 0 ? id : 0;
}

// Two CPUs that add the same flow try the same entries in the same order, so the one that loses the
// race finds the other's entry.
__noinline uint32_t add_flow(const struct FlowKey* key, uint64_t hash) {
  struct Bucket* bucket = bucket_of(hash);
  if (key == NULL || bucket == NULL) return 0;
  const uint32_t id = take_id();
  struct Flow* flow = flow_by_id(NULL, id);
  struct FastPath* fast = by_id(&fast_paths, id);
  if (flow == NULL || fast == NULL) return 0;
  fast->cpu = (uint16_t)bpf_get_smp_processor_id();
  flow->key = *key;
  flow->id = id;
  uint32_t winner = 0;
  for (uint32_t attempt = 0; attempt < kBucketEntries; attempt++) {
    const uint32_t entry =
        __sync_val_compare_and_swap(probe(bucket, hash, attempt), 0, index_tag(hash) | id);
    if (entry == 0) return id;
    if (!names_flow(entry, hash, key)) continue;
    winner = entry & kIdMask;
    break;
  }
  flow->id = 0;
  bpf_map_push_elem(&free_ids, &id, 0);
  return winner;
}

// Returns the flow's id, or 0 if there is no room for it.
__noinline uint32_t find_or_add_id(const struct FlowKey* key) {
  if (key == NULL) return 0;
  const uint64_t hash = hash_of_key(key);
  struct Bucket* bucket = bucket_of(hash);
  for (uint32_t attempt = 0; bucket != NULL && attempt < kBucketEntries; attempt++) {
    const uint32_t entry = *probe(bucket, hash, attempt);
    if (names_flow(entry, hash, key)) return entry & kIdMask;
  }
  return add_flow(key, hash);
}
