#pragma once

#include <vector>

#include "core/evidence/window.hpp"
#include "core/findings/ports.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// Sums by group become sums by link, each link taking its share.
template <class Sum, class Share>
void spread_over_links(const EcmpGroups& groups, LinkId links, std::vector<Sum>& sums,
                       Share share) {
  for (GroupId group = links; group < sums.size(); ++group) {
    if (sums[group].packets == 0) continue;
    for (const LinkId link : groups.links(group))
      share(sums[link], sums[group], groups.share(group));
  }
  sums.resize(links);
}

// Turns windows into figures by link and by flow, for pictures and metrics.
class Readings {
 public:
  // `healthy_us` is each flow's round trip without faults, or 0.
  Readings(std::span<const BySize<float>> healthy_us, std::span<const Candidate> candidates,
           const FlowTable& table);

  Period by_link(const Window& window) const;
  std::vector<FlowReading> by_flow(const Window& window) const;

 private:
  std::vector<float> delays(const Window& window) const;
  float lost_back(const Flow& flow, const BySize<Tally>& tallies) const;

  std::span<const BySize<float>> healthy_us_;
  std::vector<uint8_t> blamed_links_;  // a bit for each family of symptoms
  std::vector<uint8_t> blamed_flows_;
};

}  // namespace graylink
