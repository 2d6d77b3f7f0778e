#pragma once

#include <optional>

#include "verbs/handles.hpp"
#include "verbs/ports.hpp"

namespace graylink::verbs {

// A completion queue that can be slept on, with NIC timestamps where the device gives them.
class CompletionQueue {
 public:
  struct Entry {
    ibv_wc wc{};  // of a failed request, only status, wr_id and qp_num are valid
    uint64_t ticks = 0;
  };

  CompletionQueue(const PortInfo& port, int depth);

  ibv_cq* get() const { return cq_.get(); }
  const std::optional<NicClock>& clock() const { return clock_; }

  // Replaces the queue, which no QP may be using, by one without timestamps.
  void do_without_stamps();

  // Readable once a completion has arrived since the last rearm(). Completions with NIC timestamps
  // can wait without losing accuracy, so they wake it only if they are solicited or have failed.
  int fd() const { return channel_->fd; }
  void rearm();

  std::optional<Entry> poll();

 private:
  std::optional<Entry> poll_stamped();

  std::string device_;
  int depth_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> cq_;
  ibv_cq_ex* stamped_ = nullptr;  // the same queue, if it has timestamps
  std::optional<NicClock> clock_;
};

}  // namespace graylink::verbs
