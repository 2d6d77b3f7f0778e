// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The headers in this folder compile both as C for BPF and as C++ for user space, so a live
// mirror and a capture file are read by the same code. This one holds what differs.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SHARED_BEGIN namespace graylink::xdp {
#define SHARED_END }
#define SHARED_FN inline
#define SHARED_TABLE inline constexpr
#define LOAD(value, at) __builtin_memcpy(&(value), at, sizeof(value))
#define HOLDS(at, bytes, end) ((end) - (at) >= (ptrdiff_t)(bytes))
#define COUNT(counter, amount) ((counter) += (amount))
#else
#define SHARED_BEGIN
#define SHARED_END
#define SHARED_FN static inline __attribute__((always_inline))
#define SHARED_TABLE static const
// The compiler would make memcpy() load a byte at a time, though BPF may load unaligned words.
#define LOAD(value, at) ((value) = *(const typeof(value)*)(at))
// The verifier learns a bound from this comparison and no other, so the compiler is kept from
// rewriting it.
#define HOLDS(at, bytes, end)             \
  ({                                      \
    const uint8_t* past = (at) + (bytes); \
    asm("" : "+r"(past));                 \
    past <= (end);                        \
  })
// For counts that stay exact when several CPUs see one flow.
#define COUNT(counter, amount) ((void)__sync_fetch_and_add(&(counter), (amount)))
#endif

#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)
