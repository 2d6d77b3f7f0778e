#pragma once

#include <algorithm>
#include <optional>
#include <set>

#include "core/monitor.hpp"

namespace graylink::service {

// Says when routes may have changed, so that the agents should not wait a minute to trace them:
// when a fault between switches begins or goes quiet, and when the hub has drained or resumed
// something.
class Retracing {
 public:
  bool is_due(const Monitor::Update& update, size_t drains, double now) {
    std::set<uint64_t> active;
    const std::vector<Finding>& findings = update.verdict.findings;
    for (size_t i = 0; i < std::min(findings.size(), update.sightings.size()); ++i) {
      const auto is_fresh = [&](const Sighting& it) { return now - it.at < kQuietSeconds; };
      if (hosts_of(findings[i].suspect, *update.verdict.fabric).empty() &&
          std::ranges::any_of(update.sightings[i], is_fresh))
        active.insert(findings[i].id);
    }
    if (std::exchange(active_, active) != active && !due_) due_ = now;
    if (std::exchange(drains_, drains) != drains) due_ = now + kQuietSeconds;
    if (!due_ || now < std::max(*due_, not_before_)) return false;
    due_.reset();
    not_before_ = now + kPauseSeconds;
    return true;
  }

 private:
  static constexpr double kQuietSeconds = 3;  // and routes take about as long to settle
  static constexpr double kPauseSeconds = 10;

  std::set<uint64_t> active_;
  size_t drains_ = 0;
  std::optional<double> due_;
  double not_before_ = 0;
};

}  // namespace graylink::service
