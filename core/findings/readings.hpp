#pragma once

#include <vector>

#include "core/findings/cases.hpp"
#include "core/findings/counters/ports.hpp"

namespace graylink {

// About this many packets must cross a link before 1% loss on it would show.
constexpr double kPacketsToObserve = 170;

// Which links have enough evidence in a window to be called healthy. `is_odd` is by flow.
std::vector<bool> observed_links(const Window& window, const std::vector<bool>& is_odd,
                                 const Ports& ports);

// Turns windows into figures by link and by flow, for pictures and metrics.
class Readings {
 public:
  // `healthy_us` is each flow's round trip without faults, or 0.
  Readings(std::span<const BySize<float>> healthy_us, std::span<const Case> cases,
           const FlowTable& table);

  Period by_link(const Window& window) const;
  std::vector<FlowReading> by_flow(const Window& window) const;

 private:
  std::vector<float> delays(const Window& window) const;

  std::span<const BySize<float>> healthy_us_;
  std::vector<uint8_t> blamed_links_;  // a bit for each family of symptoms
  std::vector<uint8_t> blamed_flows_;
};

}  // namespace graylink
