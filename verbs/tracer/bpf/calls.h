// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows a call from entry to return, whichever kind of hook saw it.
#pragma once

#include <linux/capability.h>
#include <linux/errno.h>

#include "verbs/tracer/bpf/app_view.h"
#include "verbs/tracer/bpf/feature_probes.h"
#include "verbs/tracer/bpf/search.h"

enum {
  kMaxAncestors = 64,
  kMaxErrno = 4095,
  kRestartSys = 512,  // the kernel's own codes, which it rewrites on the way out
  kNoIoctlCommand = 515,
  kMemlockLimit = 8,
  // Failures reported in a second.
  kMaxRepeats = 3,
  kMaxPerThread = 32,
  kMaxPerHost = 256,
};

static const struct Thread kNewThread = {};

INLINE bool is_followed(void) {
  if (ancestor == 0) return true;
  const struct task_struct* task = current_task();
  for (int i = 0; i < kMaxAncestors; i++) {
    task = BPF_CORE_READ(task, real_parent);
    const uint32_t pid = BPF_CORE_READ(task, tgid);
    if (pid == ancestor || pid == 0) return pid != 0;
  }
  return false;
}

static __noinline struct Thread* add_thread(uint64_t id) {
  insert(&threads, &id, &kNewThread);
  struct Thread* thread = bpf_map_lookup_elem(&threads, &id);
  if (thread != NULL) thread->is_ignored = !is_followed();
  return thread;
}

INLINE void enter(enum SyscallKind syscall_kind, uint64_t file, uint32_t node, uint64_t argument) {
  const uint64_t id = bpf_get_current_pid_tgid();
  struct Thread* thread = bpf_map_lookup_elem(&threads, &id);
  if (thread == NULL) thread = add_thread(id);
  if (thread == NULL || thread->is_ignored) return;
  thread->syscall_kind = syscall_kind;
  thread->file = file;
  thread->argument = argument;
  thread->inner_failures.count = thread->inner_failures.opcode = 0;
  thread->call.node = syscall_kind == kCmSyscall ? 0 : node;
  thread->call.verb = read_verb(thread, syscall_kind);
  thread->call.began_ns = bpf_ktime_get_ns();
}

// Notes the result of a watched function.
INLINE void note_result(uint64_t cookie, uint64_t result) {
  const enum Convention convention = cookie >> 32;
  const uint32_t error = -(int32_t)result;
  const bool is_errno = error - 1 < kMaxErrno;
  const uint32_t upper = result >> 32;
  const bool failed = convention == kNegativeInt    ? is_errno
                      : convention == kFalse        ? (uint8_t)result == 0
                      : convention == kErrorPointer ? result == 0 || (is_errno && upper == ~0U)
                                                    : is_errno && upper + 1 <= 1;
  if (!failed) return;
  struct Thread* thread = calling_thread();
  uint64_t hook = (uint32_t)cookie;
  barrier_var(hook);
  if (thread == NULL || hook >= kMaxHooks) return;
  count(&totals.fired[hook]);
  uint64_t place = thread->inner_failures.count;
  barrier_var(place);
  if (place >= kMaxInnerFailures) return;
  thread->inner_failures.failures[place] =
      (struct InnerFailure){hook, convention == kFalse ? 0 : error};
  thread->inner_failures.count = place + 1;
}

// A thread that repeats one failure is rate-limited first, so that it does not crowd out others.
INLINE bool may_report(struct Thread* thread) {
  const uint32_t failure = thread->call.verb << 16 | thread->call.error;
  const uint64_t second = second_of(thread->call.began_ns + thread->call.took_ns);
  if (thread->second != second) thread->reports = thread->repeats = 0;
  if (thread->last_failure != failure) thread->repeats = 0;
  thread->second = second;
  thread->last_failure = failure;
  if (thread->repeats >= kMaxRepeats || thread->reports >= kMaxPerThread) return false;
  thread->repeats++;
  thread->reports++;
  return spend(&totals.failures, thread->call.began_ns + thread->call.took_ns, kMaxPerHost);
}

INLINE void describe(const struct Thread* thread, const struct Object* request,
                     enum Message message, struct CallEvent* event) {
  const uint64_t id = bpf_get_current_pid_tgid();
  event->message = message;
  event->pid = id >> 32;
  event->tid = id;
  read_program(&event->program);
  event->call = thread->call;
  event->request = *request;
  event->inner_failures = thread->inner_failures;
}

INLINE void describe_memory(struct Failure* failure) {
  struct task_struct* task = current_task();
  const struct cred* credentials = BPF_CORE_READ(task, cred);
  uint64_t capabilities = 0;
  bpf_core_read(&capabilities, sizeof capabilities, &credentials->cap_effective);
  const struct mm_struct* memory = BPF_CORE_READ(task, mm);
  bpf_core_read(&failure->pinned_bytes, sizeof failure->pinned_bytes, &memory->pinned_vm);
  failure->pinned_bytes *= page_bytes;
  failure->memlock_bytes = BPF_CORE_READ(task, signal, rlim[kMemlockLimit].rlim_cur);
  if (capabilities >> CAP_IPC_LOCK & 1) failure->memlock_bytes = ~0ULL;
}

VERIFIED_ONCE report(struct Thread* thread, const struct Object* request) {
  if (thread == NULL || request == NULL) return false;
  struct Failure* failure = bpf_ringbuf_reserve(&events, sizeof *failure, 0);
  if (failure == NULL) return false;
  describe(thread, request, thread->call.error == 0 ? kRetryMessage : kFailureMessage,
           &failure->event);
  copy_arguments(thread, &failure->arguments);
  failure->search = thread->search;
  describe_memory(failure);
  bpf_probe_read_kernel(failure->recent, sizeof failure->recent, thread->recent);
  const struct ObjectKey key = {context_of(thread->file), request->handle};
  const struct Context* context = bpf_map_lookup_elem(&contexts, &key.context);
  failure->context = key.context;
  failure->opener = context != NULL && context->seen_opening ? context->pid : 0;
  failure->parent = parent_pid();
  failure->uid = bpf_get_current_uid_gid();
  failure->syscall_kind = thread->syscall_kind;
  const struct Object* app_object =
      request->has_handle ? bpf_map_lookup_elem(&objects, &key) : NULL;
  failure->app_object = app_object != NULL ? *app_object : (struct Object){};
  bpf_ringbuf_submit(failure, 0);
  return true;
}

INLINE void fail(struct Thread* thread, const struct Object* request, bool is_probe) {
  const struct ErrorKey kind = {thread->call.node, thread->call.verb, thread->call.error, is_probe};
  const uint64_t none = 0;
  bpf_map_update_elem(&errors, &kind, &none, BPF_NOEXIST);
  uint64_t* total = bpf_map_lookup_elem(&errors, &kind);
  count(total != NULL ? total : &totals.overflows);
  if (is_probe || (may_report(thread) && report(thread, request))) return;
  count(&totals.suppressed);
  thread->search.suppressed++;
}

static __noinline void record(const struct Thread* thread, const struct Object* request) {
  struct CallEvent* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (event == NULL) return count(&totals.unrecorded);
  describe(thread, request, kCallMessage, event);
  bpf_ringbuf_submit(event, 0);
}

VERIFIED_ONCE examine(struct Thread* thread) {
  if (thread == NULL) return 0;
  struct Object request = {};
  read_request(thread, &request);
  if (records_calls) record(thread, &request);
  const bool is_probe = thread->call.error != 0 && is_feature_probe(thread, &request);
  const bool may_search =
      !is_probe && (thread->call.error != 0 || thread->search.state != kNoSearch);
  const enum SearchStep step = may_search ? follow_search(thread, &request) : kNoStep;
  if (step == kRetried && spend(&totals.failures, thread->search.last_ns, kMaxPerHost))
    report(thread, &request);
  if (thread->call.error != 0) {
    fail(thread, &request, is_probe || step == kFoundLimit);
  } else if (changes_app_view(thread->call.verb)) {
    update_app_view(thread, &request);
  }
  return 0;
}

INLINE void count_latency(uint32_t verb, uint64_t ns) {
  struct VerbCounts* counts = bpf_map_lookup_elem(&verbs, &verb);
  if (counts == NULL) return;
  uint64_t bucket = 0;
  for (uint64_t us = ns / 1000; us != 0 && bucket < kLatencyBuckets - 1; us >>= 2) bucket++;
  counts->buckets[bucket]++;
  counts->total_ns += ns;
}

INLINE void leave(int64_t result) {
  struct Thread* thread = calling_thread();
  if (thread == NULL) return;
  struct Call* call = &thread->call;
  call->took_ns = bpf_ktime_get_ns() - call->began_ns;
  call->error = result >= 0                  ? 0
                : result == -kRestartSys     ? EINTR
                : result == -kNoIoctlCommand ? ENOTTY
                                             : -result;
  if (call->error != 0 || records_calls || changes_app_view(call->verb) ||
      thread->search.state != kNoSearch)
    examine(thread);
  if (call->error != 0 || !is_doorbell(call->verb))
    thread->recent[thread->calls++ % kRecentCalls] = *call;
  count_latency(call->verb, call->took_ns);
  call->began_ns = 0;
}
