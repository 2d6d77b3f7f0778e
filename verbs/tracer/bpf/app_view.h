// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Keeps the application's view: what each process has been told about its objects. A destroyed
// object stays until its handle is used again, and user space deletes a context once it has closed.
#pragma once

#include "verbs/tracer/bpf/decode.h"

// 0 if the file is unknown.
INLINE uint32_t context_of(uint64_t file) {
  const uint32_t* serial = bpf_map_lookup_elem(&open_files, &file);
  return serial != NULL ? *serial : 0;
}

INLINE void close_context(uint64_t file) {
  const uint32_t serial = context_of(file);
  struct Context* context = bpf_map_lookup_elem(&contexts, &serial);
  if (context != NULL) {
    struct task_struct* task = current_task();
    context->signal = BPF_CORE_READ(task, signal, group_exit_code) & 0x7f;
    context->closed_ns = bpf_ktime_get_ns();
  }
  bpf_map_delete_elem(&open_files, &file);
}

static __noinline uint32_t open_context(const struct Thread* thread) {
  close_context(thread->file);  // an earlier file at this address, whose end was missed
  const uint32_t serial = __sync_fetch_and_add(&totals.contexts, 1) + 1;
  struct Context context = {.file = thread->file,
                            .opened_ns = thread->call.began_ns,
                            .pid = current_pid(),
                            .parent = parent_pid(),
                            .uid = bpf_get_current_uid_gid(),
                            .node = thread->call.node,
                            .seen_opening = thread->call.verb == kGetContext};
  read_program(&context.program);
  const bool kept =
      insert(&contexts, &serial, &context) && insert(&open_files, &context.file, &serial);
  return kept ? serial : 0;
}

INLINE void amend(struct Object* app_object, uint32_t verb, const struct Object* told) {
  if (destroys(verb)) {
    app_object->ended_by = current_pid();
  } else if (verb == kReregMr || verb == kResizeCq) {
    app_object->number = told->number;
    app_object->rkey = told->rkey;
    // Its bounds and its flags may both have changed.
    if (verb == kReregMr) app_object->length = 0;
  } else {
    if (told->mask & kAccessBit) app_object->access = told->access;
    if (told->mask & kPortBit) app_object->port = told->port;
    if (told->mask & kPeerBit) app_object->peer_qpn = told->peer_qpn;
    if (told->mask & kPathBit || told->state == kReset) {
      app_object->has_gid = told->has_gid;
      app_object->gid_index = told->gid_index;
      app_object->peer_lid = told->peer_lid;
      __builtin_memcpy(app_object->peer_gid, told->peer_gid, sizeof told->peer_gid);
    }
    if (told->state == kNoState || told->state == app_object->state) return;
    app_object->state = told->state;
  }
  app_object->changed_ns = told->changed_ns;
}

// Updates the application's view after a call that succeeded.
VERIFIED_ONCE update_app_view(const struct Thread* thread, struct Object* told) {
  if (thread == NULL || told == NULL) return 0;
  const uint32_t verb = thread->call.verb;
  struct ObjectKey key = {verb == kGetContext ? 0 : context_of(thread->file), told->handle};
  if (key.context == 0) key.context = open_context(thread);
  if (key.context == 0 || verb == kGetContext) return 0;
  told->changed_ns = thread->call.began_ns + thread->call.took_ns;
  if (creates(verb)) {
    told->pid = current_pid();
    if (verb == kCreateQp) told->state = kReset;
    const struct Object made = *told;  // Linux 6.1 takes a value only from the stack
    insert(&objects, &key, &made);
    return 0;
  }
  struct Object* app_object = bpf_map_lookup_elem(&objects, &key);
  if (app_object != NULL && app_object->type == told->type) amend(app_object, verb, told);
  return 0;
}
