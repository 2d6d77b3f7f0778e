#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>

#include "base/poll.hpp"
#include "verbs/path_tracer.hpp"

namespace graylink::service {

// Traces the paths of jobs' QPs on a thread of its own.
//
// A trace looks like the QP's own packets, so it must expire before it reaches the peer's NIC. The
// routers on the way are counted first, with one datagram to a port that is not RoCE's.
class JobTracer {
 public:
  static constexpr size_t kMaxFlows = 4096;

  JobTracer();

  // The flow's path if it is known yet. Asking keeps it traced for another minute.
  std::optional<Path> path_of(const verbs::FlowHeaders& flow);

  // Lets it trace one flow in this time, on average.
  void pace(double seconds_per_flow) { seconds_per_flow_ = seconds_per_flow; }

  // Whether every flow that was asked about has been traced or given up.
  bool is_settled() const;

 private:
  using Ends = std::pair<std::string, std::string>;
  using FlowKey = std::tuple<std::string, std::string, uint16_t>;

  struct Flow {
    verbs::FlowHeaders headers;
    verbs::Time asked;
    std::optional<Path> path;
    bool is_untraceable = false;
  };

  struct Distance {
    std::optional<uint8_t> routers;
    verbs::Time next_try;
    int failures = 0;
  };

  void run(const std::stop_token& stop);
  void watch_flows(verbs::Time now, const std::stop_token& stop);
  verbs::Time step(verbs::Time now, std::vector<pollfd>& fds);

  mutable std::mutex mutex_;  // guards the flows
  std::map<FlowKey, Flow> flows_;
  std::map<Ends, Distance> distances_;
  std::map<std::string, verbs::PathTracer> tracers_;  // by source
  std::atomic<double> seconds_per_flow_ = 0;
  EventFd wakeup_;
  std::jthread thread_;
};

}  // namespace graylink::service
