// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Tells a program's questions from its errors. One that looks for a limit tries other arguments
// until a call succeeds, or tries ever larger ones and discards each result until a call is
// refused.
#pragma once

#include <linux/errno.h>

#include "verbs/tracer/bpf/decode.h"

enum { kLongestPauseNs = 1000000000 };

INLINE uint32_t undoing_of(uint32_t verb) {
  // clang-format off
  switch (verb) {
    case kCreateQp: return kDestroyQp;
    case kCreateCq: return kDestroyCq;
    case kCreateSrq: return kDestroySrq;
    case kCreateAh: return kDestroyAh;
    case kRegMr: case kRegDmabufMr: return kDeregMr;
    default: return kVerbs;
  }
  // clang-format on
}

INLINE bool only_asks(uint32_t verb) {
  return verb == kQueryDevice || verb == kQueryPort || verb == kQueryQp || verb == kQueryGid ||
         verb == kQueryGidTable;
}

// Whether all of the thread's recent calls made such an object and destroyed it at once.
VERIFIED_ONCE has_been_discarding(const struct Thread* thread) {
  if (thread == NULL) return false;
  const uint32_t undoing = undoing_of(thread->call.verb);
  for (uint32_t i = 0; i < kRecentCalls; i += 2) {
    const struct Call* made = &thread->recent[(thread->calls + i) % kRecentCalls];
    const struct Call* next = &thread->recent[(thread->calls + i + 1) % kRecentCalls];
    if (made->verb != thread->call.verb || made->error != 0 || next->verb != undoing) return false;
  }
  return true;
}

enum SearchStep { kNoStep, kRetried, kFoundLimit };

// Takes in a call that has returned.
VERIFIED_ONCE follow_search(struct Thread* thread, const struct Object* request) {
  if (thread == NULL || request == NULL) return kNoStep;
  const struct Call* call = &thread->call;
  struct Search* search = &thread->search;
  const bool is_recent = call->began_ns - search->last_ns < kLongestPauseNs;
  const uint64_t subject =
      creates(call->verb) ? request->address : (uint64_t)request->handle << 8 | request->state;
  const bool goes_on = search->state != kNoSearch && is_recent && call->verb == search->verb &&
                       subject == search->subject;
  if (!goes_on && call->error == 0) {
    if (search->state == kSucceeded && call->verb == undoing_of(search->verb)) {
      search->state = kDiscarding;
    } else if (!is_recent || !(only_asks(call->verb) || is_doorbell(call->verb))) {
      search->state = kNoSearch;
    }
    return kNoStep;
  }
  if (!goes_on || search->state == kSucceeded) {
    const bool begins = call->error != 0;
    *search = (struct Search){.subject = subject, .first_ns = call->began_ns, .verb = call->verb};
    if (!begins) return kNoStep;
    search->state = has_been_discarding(thread) ? kDiscarding : kFailing;
  }
  search->last_ns = call->began_ns + call->took_ns;
  if (call->error == 0) {
    const bool was_failing = search->state == kFailing;
    search->state = kSucceeded;
    return was_failing ? kRetried : kNoStep;
  }
  // Running out of something is no answer.
  if (search->state == kDiscarding && call->error == EINVAL) return kFoundLimit;
  search->state = kFailing;
  return kNoStep;
}
