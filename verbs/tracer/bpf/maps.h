// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The tracer's settings and state. Every set of hooks that is loaded shares one copy of the maps.
#pragma once

#include <linux/bpf.h>

// After the kernel's types, which they use.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "verbs/tracer/bpf/kernel.h"
#include "verbs/tracer/bpf/shared.h"

#define INLINE static __always_inline
// The verifier checks a global function once, and not for each path that leads to it.
#define VERIFIED_ONCE __noinline int

const volatile uint32_t ancestor = 0;  // if set, only this process's descendants are followed
const volatile uint32_t records_calls = false;
const volatile uint32_t page_bytes = 4096;

struct Totals totals = {};

#define HASH(name, Key, Value, entries)   \
  struct {                                \
    __uint(type, BPF_MAP_TYPE_HASH);      \
    __uint(map_flags, BPF_F_NO_PREALLOC); \
    __uint(max_entries, entries);         \
    __type(key, Key);                     \
    __type(value, Value);                 \
  } name SEC(".maps")

HASH(threads, uint64_t, struct Thread, kMaxThreads);  // by process and thread
HASH(open_files, uint64_t, uint32_t, kMaxContexts);   // the serial number of each open context
HASH(contexts, uint32_t, struct Context, kMaxContexts);
HASH(objects, struct ObjectKey, struct Object, kMaxObjects);
HASH(errors, struct ErrorKey, uint64_t, kMaxErrorKinds);

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, kVerbs);
  __type(key, uint32_t);
  __type(value, struct VerbCounts);
} verbs SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);
} events SEC(".maps");

INLINE void count(uint64_t* counter) {
  __sync_fetch_and_add(counter, 1);
}

INLINE bool insert(void* map, const void* key, const void* value) {
  if (bpf_map_update_elem(map, key, value, BPF_ANY) == 0) return true;
  count(&totals.overflows);
  return false;
}

INLINE uint64_t second_of(uint64_t ns) {
  return ns >> 30;
}

// CPUs that race at the start of a second let a few extra events through.
INLINE bool spend(struct RateLimit* limit, uint64_t ns, uint64_t most) {
  if (limit->second < second_of(ns)) *limit = (struct RateLimit){second_of(ns), 0};
  return limit->spent++ < most;
}

INLINE struct task_struct* current_task(void) {
  return (struct task_struct*)bpf_get_current_task();
}

INLINE uint32_t current_pid(void) {
  return bpf_get_current_pid_tgid() >> 32;
}

INLINE uint32_t parent_pid(void) {
  struct task_struct* task = current_task();
  return BPF_CORE_READ(task, real_parent, tgid);
}

INLINE void read_program(char (*program)[16]) {
  struct task_struct* task = current_task();
  BPF_CORE_READ_STR_INTO(program, task, group_leader, comm);
}

// The thread, if it is in an RDMA call.
INLINE struct Thread* calling_thread(void) {
  const uint64_t id = bpf_get_current_pid_tgid();
  struct Thread* thread = bpf_map_lookup_elem(&threads, &id);
  return thread != NULL && thread->call.began_ns != 0 ? thread : NULL;
}
