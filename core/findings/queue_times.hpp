// For how much of the time probes meet a queue. A job fills links for a part of each step, and a
// step may be longer than a window, so this looks at all the evidence.
#pragma once

#include <optional>

#include "core/findings/candidate.hpp"
#include "core/inference/delay_model.hpp"

namespace graylink {

class QueueTimes {
 public:
  // With a model of the low quantile, a queue that never empties counts too.
  explicit QueueTimes(const Window& window, const inference::DelayModel* low = nullptr)
      : window_(window), low_(low) {}

  // Sets a queue's `queueing`, by NIC stamps. Software stamps cannot tell a job's queues from busy
  // CPUs.
  void compare(Candidate& queue);

  struct Waits {
    double share = 0;  // of the probes, that waited longer than rate control allows
    double mean_us = 0;
  };

  // Those of a typical one of its flows, while its fault lasted.
  std::optional<Waits> waits_of(const Candidate& c) const;

 private:
  std::optional<Waits> waits_of(uint32_t flow, TimeSpan span) const;
  double share_elsewhere(std::span<const uint32_t> flows);

  const Window& window_;
  const inference::DelayModel* low_;
  std::vector<std::pair<uint32_t, double>> sample_;  // flows of the fabric, and their shares
};

}  // namespace graylink
