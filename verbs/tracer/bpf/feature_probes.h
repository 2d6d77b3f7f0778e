// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The failures that are no news. The BPF programs use it, and tests give it hardware's calls.
#pragma once

#include <linux/errno.h>

#include "verbs/tracer/bpf/shared.h"

#ifdef __cplusplus
namespace graylink::tracer {
#endif

// Whether a failed call is only a library's test for a kernel feature, or a wait.
static inline __attribute__((always_inline)) bool is_feature_probe(const struct Thread* thread,
                                                                   const struct Object* request) {
  const uint32_t verb = thread->call.verb;
  // NCCL registers an empty dma-buf on each device, to see which error it gets.
  if (verb == kRegDmabufMr && request->length == 0) return true;
  switch (thread->call.error) {
    case ENOSPC:
      return verb == kQueryDevice && thread->syscall_kind == kIoctlSyscall &&
             thread->attribute_count == 1;
    case EPROTONOSUPPORT:
    case ENOTTY:
      return thread->syscall_kind == kIoctlSyscall;
    case EOPNOTSUPP:
      return verb == kQueryDevice || verb == kQueryGid || verb == kQueryGidTable;
    case ENODATA:
      return verb == kQueryGid;
    case ENODEV:  // NCCL asks each mlx5 device for the Data Direct path that few have
      return verb == kDriverMethod && thread->attribute_count == 1;
    case EAGAIN:
    case EINTR:
      return verb == kCmGetEvent;
    default:
      return false;
  }
}

#ifdef __cplusplus
}  // namespace graylink::tracer
#endif
