#pragma once

#include <optional>
#include <vector>

#include "core/evidence/window.hpp"
#include "core/inference/incidence.hpp"

namespace graylink::inference {

// For what share of the time a queue stands at each link. Probes are sent at moments that have
// nothing to do with the traffic, so that is the share of them that it makes late.
//
// Only traced probes with NIC timestamps take part. A NIC stamps a probe as it leaves, so a queue
// on its cable is taken to be on the way in.
class StandingQueues {
 public:
  struct Estimate {
    double share = 0;  // at the least: beyond what the other links of its flows account for
    double error = 0;
    double late_share = 0;        // of a typical flow over it, wherever it waits
    std::vector<uint32_t> flows;  // in order
  };

  StandingQueues(const Window& window, const Incidence& incidence);

  // The links over which nearly every flow is often late.
  std::vector<LinkId> screen() const;

  // The most that it can be, from the flows over a link that are least often late. Those that also
  // cross `without` are left out.
  std::optional<double> most_at(LinkId queued, LinkId without = kNone);

  // Nothing, if too few of its flows can be told from those of other links.
  std::optional<Estimate> at(LinkId link);

 private:
  std::optional<double> late_share(uint32_t flow);

  const Window& window_;
  const Incidence& incidence_;
  std::vector<float> late_shares_;  // by flow, once it is asked for
};

}  // namespace graylink::inference
