// The tables that count bytes, and the notes that say whose they are.
#pragma once

#include <linux/bpf.h>

// After the kernel's types, which they use.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "wan/bpf/shared.h"

#define INLINE static __always_inline

// Only the fields that are used. CO-RE finds them in the running kernel.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
  __u32 val;
} kuid_t;

struct cred {
  kuid_t uid;
  kuid_t fsuid;
};

struct mm_struct {
  unsigned long env_start;
  unsigned long env_end;
};

struct kernfs_node {
  const char* name;
};

struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};

struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node* kn;
};

struct css_set {
  struct cgroup* dfl_cgrp;
};

struct task_struct {
  unsigned int flags;
  int tgid;
  struct task_struct* group_leader;
  __u64 start_boottime;
  __u64 self_exec_id;
  const struct cred* real_cred;
  struct mm_struct* mm;
  struct css_set* cgroups;
  char comm[16];
};

struct in6_addr {
  union {
    __u32 u6_addr32[4];
  } in6_u;
};

struct sock_common {
  __u32 skc_daddr;
  __u32 skc_rcv_saddr;
  __u16 skc_dport;
  __u16 skc_num;
  unsigned short skc_family;
  struct in6_addr skc_v6_daddr;
  struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
  struct sock_common __sk_common;
  __u8 sk_kern_sock : 1;
  __u16 sk_protocol;
  __u32 sk_max_ack_backlog;
};
#pragma clang attribute pop

enum { kInet6 = 10, kKernelThread = 0x00200000, kMaxLevels = 15, kMaxPieces = 32 };

// The loader forgets an id that it has not heard of for three times as long.
#define RETELL_NS (300 * 1000000000ULL)

const volatile uint64_t most_rows = 0;
struct WanTotals totals = {};

// The loader swaps the table in this one slot. The swap returns only once every program that could
// have seen the old table has ended, so draining that one loses nothing.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, uint32_t);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
        __uint(max_entries, 1);
        __uint(key_size, sizeof(struct WanKey));
        __uint(value_size, sizeof(struct WanCounts));
      });
} active SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4 << 20);
} notes SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 16384);
  __type(key, uint64_t);
  __type(value, uint64_t);
} told_at SEC(".maps");

// One for processes, and one for files.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 2);
  __type(key, uint32_t);
  __type(value, struct WanNote);
} drafts SEC(".maps");

INLINE uint64_t stirred(uint64_t a, uint64_t b) {
  const uint64_t x = (a ^ (a >> 31)) * 0xBF58476D1CE4E5B9 + b;
  return (x ^ (x >> 29)) * 0x94D049BB133111EB;
}

INLINE void map_ipv4(uint32_t* address, uint32_t ipv4) {
  address[2] = bpf_htonl(0xffff);
  address[3] = ipv4;
}

// Returns false for a kernel thread.
INLINE bool identify(uint64_t* process, uint32_t* uid) {
  const struct task_struct* task = bpf_get_current_task_btf();
  if (task->flags & kKernelThread) return false;
  *uid = task->real_cred->uid.val;
  *process = stirred(stirred(task->group_leader->start_boottime, task->self_exec_id),
                     (uint64_t)task->tgid << 32 | *uid);
  return true;
}

// A note to fill in, or null if this id has been told lately.
INLINE struct WanNote* draft(uint32_t which, uint64_t id) {
  const uint64_t* told = bpf_map_lookup_elem(&told_at, &id);
  if (told != NULL && bpf_ktime_get_ns() - *told < RETELL_NS) return NULL;
  struct WanNote* note = bpf_map_lookup_elem(&drafts, &which);
  if (note == NULL) return NULL;
  note->id = id;
  note->pid = bpf_get_current_pid_tgid() >> 32;
  note->offset = 0;
  return note;
}

// Not static, so that the verifier checks it once and not for each length.
__noinline int append_name(struct WanNote* note, uint64_t name) {
  if (note == NULL) return 0;
  const uint32_t used = note->offset & (kWanNoteBytes - 1);
  const long length = bpf_probe_read_kernel_str(note->text + used, kWanNameBytes, (void*)name);
  if (length <= 0) note->text[used] = '\0';
  note->offset = used + (length > 0 ? length : 1);
  return 0;
}

INLINE bool send_note(struct WanNote* note, uint32_t kind, uint64_t bytes) {
  note->kind = kind;
  asm volatile("" : "+r"(bytes));  // so that the check is on the register that is passed
  return bytes <= kWanNoteBytes &&
         bpf_ringbuf_output(&notes, note, __builtin_offsetof(struct WanNote, text) + bytes,
                            BPF_RB_NO_WAKEUP) == 0;
}

INLINE void finish_note(struct WanNote* note, uint32_t kind) {
  const uint64_t now = bpf_ktime_get_ns();
  if (send_note(note, kind, note->offset)) bpf_map_update_elem(&told_at, &note->id, &now, BPF_ANY);
}

// All is copied now, because the process and its cgroup may be gone a millisecond later.
__noinline int tell_of_process(uint64_t id) {
  struct WanNote* note = draft(0, id);
  if (note == NULL) return 0;
  const struct task_struct* task = (void*)bpf_get_current_task();
  const uint64_t start = BPF_CORE_READ(task, mm, env_start);
  const uint64_t size = BPF_CORE_READ(task, mm, env_end) - start;
  for (uint64_t at = 0; at < kMaxPieces * kWanNoteBytes && at < size; at += kWanNoteBytes) {
    uint64_t bytes = size - at;
    asm volatile("" : "+r"(bytes));
    if (bytes > kWanNoteBytes) bytes = kWanNoteBytes;
    bpf_probe_read_user(note->text, bytes, (void*)(start + at));  // zeros, if it is swapped out
    note->offset = at;
    if (!send_note(note, kWanEnvironmentNote, bytes)) return 0;
  }

  note->offset = 0;
  const struct task_struct* leader = BPF_CORE_READ(task, group_leader);
  append_name(note, (uint64_t)&leader->comm);
  const struct cgroup* group = BPF_CORE_READ(task, cgroups, dfl_cgrp);
  for (int level = 0; level < kMaxLevels && group != NULL; level++) {
    append_name(note, (uint64_t)BPF_CORE_READ(group, kn, name));
    group = BPF_CORE_READ(group, self.parent, cgroup);
  }
  finish_note(note, kWanProcessNote);
  return 0;
}

INLINE struct WanCounts* add_row(void* table, const struct WanKey* key) {
  const struct WanCounts none = {};
  if (bpf_map_update_elem(table, key, &none, BPF_NOEXIST) == 0) {
    __sync_fetch_and_add(&totals.rows, 1);
  }
  return bpf_map_lookup_elem(table, key);
}

// Adds to the key's row, and returns it. `is_current` says that the key is of the running process.
INLINE struct WanCounts* count(struct WanKey* key, uint64_t sent, uint64_t received,
                               bool is_current) {
  const uint32_t only = 0;
  void* table = bpf_map_lookup_elem(&active, &only);
  if (table == NULL) return NULL;
  struct WanCounts* counts = bpf_map_lookup_elem(table, key);
  if (counts == NULL && totals.rows < most_rows) {
    if (is_current) tell_of_process(key->process);
    counts = add_row(table, key);
  }
  if (counts == NULL) {
    key->process = key->file = key->uid = 0;
    key->flags |= kWanSpilled;
    counts = bpf_map_lookup_elem(table, key);
    if (counts == NULL) counts = add_row(table, key);
  }
  if (counts == NULL) {
    __sync_fetch_and_add(&totals.unplaced_bytes, sent + received);
    return NULL;
  }
  if (sent > 0) __sync_fetch_and_add(&counts->sent, sent);
  if (received > 0) __sync_fetch_and_add(&counts->received, received);
  return counts;
}
