#pragma once

#include <algorithm>

#include <infiniband/verbs.h>

#include "verbs/sampler/index.hpp"
#include "verbs/sampler/layout.hpp"

// What the sampler knows of each verbs object. None of it is ever freed, so a thread that races
// with a destroy may count in the wrong place but cannot fault.
namespace graylink::sampler {

// Picks which events to time: all of a slow stream, and one in a few hundred of a fast one.
class SampleSchedule {
 public:
  static inline uint32_t fixed_stride = 0;

  bool is_due(uint64_t event) const { return event >= load(due_); }
  uint32_t stride() const { return std::max(load(stride_), 1U); }
  void timed(uint64_t event, uint64_t now);

 private:
  uint64_t due_ = 0;
  uint64_t last_ns_ = 0;
  uint32_t stride_ = 0;
};

// The first thread to count here owns Count::own, and every other adds to Count::guests.
class CountOwner {
 public:
  // Whether this thread is the owner, and no other has counted here.
  bool is_alone() const { return load(sole_) == __builtin_thread_pointer(); }

  bool is_mine() {
    const void* self = __builtin_thread_pointer();
    if (load(owner_) == nullptr && change(owner_, nullptr, self)) change(sole_, nullptr, self);
    if (load(owner_) == self) return true;
    if (load(sole_) != this) store(sole_, this);
    return false;
  }

 private:
  const void* sole_ = nullptr;
  const void* owner_ = nullptr;
};

inline uint64_t total(const Count& count) {
  return load(count.own) + load(count.guests);
}

inline void add(Count& count, uint64_t more, bool is_mine) {
  if (is_mine) [[likely]] {
    store(count.own, load(count.own) + more);
  } else {
    fetch_add(count.guests, more);
  }
}

// The time that a program takes from a receive to the posts that follow it. Only the longest gap
// between verbs calls counts, since a rank that is polling is waiting for others. The next receive
// ends the measurement.
struct Turn {
  uint64_t last_call_ns = 0;  // 0 unless one is being timed
  uint64_t longest_ns = 0;
  uint64_t held_ns = 0;  // the longest as of the latest post; 0 before the first
  uint32_t calls_left = 0;
  uint32_t stride = 0;
  QpSlot* receiver = nullptr;
};

struct alignas(64) Device {
  Turn turn;
  uint64_t id = 0;
  decltype(ibv_context_ops::post_send) post_send = nullptr;
  decltype(ibv_context_ops::poll_cq) poll_cq = nullptr;
  decltype(verbs_context::create_cq_ex) create_cq_ex = nullptr;

  uint64_t key_for(uint32_t qpn) const { return id << 32 | qpn; }
};

struct alignas(64) Cq {
  Device* device = nullptr;
  uint32_t awaited = 0;   // timed posts that are to complete here
  uint64_t empty_ns = 0;  // when it was last found empty, while there were any
  uint64_t slept_ns = 0;  // the latest wait on its completion channel
  uint64_t woken_ns = 0;
  uint64_t serial = 0;  // 0 while this is free
  decltype(ibv_cq_ex::start_poll) start_poll = nullptr;
  decltype(ibv_cq_ex::next_poll) next_poll = nullptr;
};

// The requests of one post.
struct Batch {
  uint64_t bytes = 0;
  uint32_t requests = 0;
  uint32_t signalled = 0;
  uint32_t opcodes = 0;  // a bit for each ibv_wr_opcode
  uint64_t wr_id = 0;    // of the last that is signalled
};

// The one post of a QP that is being timed.
struct TimedPost {
  static constexpr uint64_t kIdle = UINT64_MAX;
  static constexpr uint64_t kBusy = UINT64_MAX - 1;

  uint64_t ordinal = kIdle;  // of its completion among the QP's; it guards the rest
  uint64_t wr_id = 0;
  uint64_t began_ns = 0;
  Sample sample{};
};

// The first cache line is all that a plain post reads, and its completion needs one more.
struct alignas(64) Qp {
  Slot* slot = nullptr;
  Device* device = nullptr;
  uint64_t covered_bytes = 0;  // by the signalled requests so far
  CountOwner poster;
  uint32_t always_flags = 0;  // IBV_SEND_SIGNALED under sq_sig_all
  SampleSchedule posts;
  CountOwner send_poller;
  TimedPost timed_post;
  CountOwner receive_poller;
  SampleSchedule receives;
  uint64_t posted_ns = 0;  // when the timed post returned
  Cq* send_cq = nullptr;

  bool in_use = false;
  uint64_t number_key = 0;
  Batch building;  // between wr_start and wr_complete
  ibv_qp_ex* extended = nullptr;
  ibv_qp_ex provider{};  // the functions that it had
};

inline Index<Device, 11> devices;  // by ibv_context
inline Index<Cq, 15> cqs;          // by ibv_cq
inline Index<Qp, 14> qps;          // by ibv_qp
inline Index<Qp, 14> qps_by_number;

}  // namespace graylink::sampler
