#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "base/poll.hpp"
#include "verbs/datagram_port.hpp"
#include "verbs/path_tracer.hpp"

namespace graylink::verbs {

// Runs a port's PathTracer on its own thread, so that socket calls never delay the prober.
class TracerouteThread {
 public:
  TracerouteThread(const DatagramPort& port, PathTracer tracer);

  // Marks a flow as in use. `hops` may be ProbeMessage::kUnknownHops.
  void watch(const Peer& peer, uint16_t port_slot, ServiceClass service, uint8_t hops);

  void set_gap(Clock::duration gap);
  void retrace();
  void take(std::vector<Observation>& out);
  std::vector<Observation> known() const;

 private:
  void run(const std::stop_token& stop);
  void try_source_port(std::span<const Observation> paths);

  const DatagramPort& port_;
  mutable std::mutex tracer_mutex_;
  PathTracer tracer_;
  std::mutex mutex_;  // guards inbox_ and outbox_; never held over a blocking system call
  std::vector<std::pair<FlowHeaders, std::optional<uint8_t>>> inbox_;
  std::vector<Observation> outbox_;
  Clock::duration gap_{};
  bool must_retrace_ = false;
  bool has_tried_port_ = false;
  EventFd wakeup_;
  std::jthread thread_;
};

// Limits how often a sender calls watch() for one flow.
class WatchThrottle {
 public:
  bool is_due(uint8_t hops, Time now) {
    if (hops == hops_ && now < next_) return false;
    hops_ = hops;
    next_ = now + (hops == ProbeMessage::kUnknownHops ? std::chrono::seconds(1)
                                                      : PathTracer::kRefresh / 4);
    return true;
  }

 private:
  uint8_t hops_ = ProbeMessage::kUnknownHops;
  Time next_;
};

}  // namespace graylink::verbs
