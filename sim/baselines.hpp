#pragma once

#include "sim/traffic.hpp"

namespace graylink::sim {

// Two simple detectors to compare with. They see the observations and the reported paths. Where a
// path is unknown, they know only the two NICs' own cables.
class Baselines {
 public:
  Baselines(const Topology& fabric, const std::vector<Flow>& flows)
      : fabric_(fabric), flows_(flows) {}

  void add(size_t flow, const Observation& observation);

  // A flow is bad if its loss or its latency is over a threshold. A link is blamed if most of the
  // flows over it are bad.
  std::vector<Finding> threshold() const;

  // After 007 (Arzani et al., NSDI 2018): each flow that lost a packet, or is slow, splits one vote
  // among its links. The top link is blamed and its voters are removed, until the top link has too
  // few.
  std::vector<Finding> voting() const;

 private:
  struct Seen {
    uint64_t sent = 0;
    uint64_t lost = 0;
    std::array<std::vector<float>, 2> rtt_us;  // by size: the fastest of each observation
  };

  std::vector<LinkId> links_of(size_t flow) const;
  std::vector<bool> slow_flows() const;
  std::vector<Finding> blame(const std::vector<LinkId>& links) const;

  const Topology& fabric_;
  const std::vector<Flow>& flows_;
  std::vector<Seen> seen_;
};

}  // namespace graylink::sim
