#pragma once

#include "sim/forwarding.hpp"
#include "sim/scenario.hpp"

namespace graylink::sim {

// A training job, as a fluid. Every step moves the same bytes over the same routes, and takes as
// long as its fullest link needs. Queues, ECN marks and pauses follow from that load.
class Job {
 public:
  // What the job does to one link. Shares are of the time.
  struct Load {
    double gbps = 0;
    double busy = 0;
    double standing =
        0;  // with a queue that rate control or PFC holds, from the start of each step
    double queue_us = 0;  // its mean wait
    double marked = 0;    // of the packets
    double paused = 0;
  };

  // One QP, and what it sends in each step.
  struct Transfer {
    Route route;
    double gigabits = 0;
  };

  Job(const Fabric& fabric, const Forwarding& forwarding, std::span<const Fault> faults,
      const Scenario& scenario);

  // Takes in the rates that the links have at this time.
  void advance(Span time);

  const Load& load(LinkId link) const { return loads_[link]; }
  double step_s() const { return step_s_; }
  std::span<const Transfer> transfers() const { return transfers_; }

 private:
  void connect(const Forwarding& forwarding, const Scenario& scenario);
  void share_links();

  const Fabric& fabric_;
  std::span<const Fault> faults_;
  double compute_s_;  // in each step, with nothing sent
  std::vector<Transfer> transfers_;
  std::vector<double> gbps_;  // by link
  std::vector<Load> loads_;
  double step_s_ = 0;
};

}  // namespace graylink::sim
