#pragma once

#include "core/findings/ports.hpp"
#include "core/inference/analysis.hpp"
#include "core/inference/cables.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// What all the evidence together says apart from its faults: how much there is, which links it
// covers, and what is normal.
class Coverage {
 public:
  Coverage() = default;
  Coverage(const Window& whole, const inference::Incidence& incidence, const Ports& ports,
           const inference::LossAnalysis& loss, const inference::DelayAnalysis& delay);

  void note_long_cables(const inference::Cables& cables);

  // Each flow's round trip without faults, or 0. Flows that are newer are missing.
  std::span<const BySize<float>> healthy_us() const { return healthy_us_; }

  bool is_observed_by_flows(LinkId link) const { return is_probed_[link]; }

  // The links of `unmeasured` findings count as unobserved. `troubles` are as in trouble.hpp.
  Verdict verdict(std::vector<Finding> findings, std::vector<Finding> doubts,
                  std::span<const Finding> unmeasured, std::span<const std::string> troubles) const;

 private:
  void note_outliers(const FlowTable& table, const std::vector<bool>& is_outlier);

  Verdict summary_;                // its notes and figures
  std::vector<bool> is_probed_;    // observed by flows
  std::vector<bool> is_observed_;  // or by counters
  std::string trouble_;
  std::string gap_;
  std::vector<BySize<float>> healthy_us_;
};

}  // namespace graylink
