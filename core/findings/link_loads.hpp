#pragma once

#include "core/findings/job_map.hpp"
#include "core/findings/ports.hpp"

namespace graylink {

// Upper bounds on what links have carried lately.
class LinkLoads {
 public:
  LinkLoads(const Evidence& evidence, const Ports& ports) : evidence_(evidence), ports_(ports) {}

  // On average over the last seconds, by the counters of one of its ports. Without those, a leaf's
  // link has carried no more than the leaf's NICs have, less the jobs' QPs that go another way.
  std::optional<double> most_gbps(LinkId link, double seconds, double full_gbps);

 private:
  std::optional<double> counted_gbps(const PortView* port, Count bytes, double seconds,
                                     double full_gbps) const;
  double gbps_around(LinkId link, NodeId leaf);

  const Evidence& evidence_;
  const Ports& ports_;
  std::optional<std::vector<jobs::Job>> jobs_;
};

}  // namespace graylink
