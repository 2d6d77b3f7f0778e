// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The map that drops.bpf.c fills and drop_counter.cpp reads.
#pragma once

#include "xdp/shared/portable.h"

SHARED_BEGIN

enum { kMaxDropSites = 4096 };

struct DropSite {
  uint64_t location;  // the address that called kfree_skb()
  uint32_t reason;
  uint32_t network;  // the inode of the interface's namespace
  char interface[16];
};

struct DropTally {
  uint64_t packets;
  char symbol[120];  // of the location: "function" or "function [module]"
};

#ifdef __cplusplus
static_assert(sizeof(DropSite) == 32 && sizeof(DropTally) == 128);
#endif

SHARED_END
