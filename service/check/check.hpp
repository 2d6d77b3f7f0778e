#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "core/report/verdict.hpp"
#include "service/agent/sensors/settings.hpp"
#include "service/check/check_hub.hpp"
#include "service/check/launcher.hpp"

// A check: every rank runs an agent, and rank 0 also runs a hub until there is a verdict.
namespace graylink::service {

struct CheckSettings {
  SensorSettings agent{.in_check = true};
  Membership membership;
  CheckHubSettings hub;     // rank 0's are used
  std::string record_path;  // likewise; none if empty
  bool load = false;        // likewise
  std::optional<double> expected_gbps;
};

// Shows a verdict and returns the exit status for it.
using Announce = std::function<int(const Verdict&)>;

// Returns that status on every rank, or nothing on one that was stopped before the verdict.
// Rank 0 announces before the others leave, since a launcher kills all once one exits non-zero.
std::optional<int> run_check(const CheckSettings& settings, const Announce& announce,
                             const std::stop_token& stop);

}  // namespace graylink::service
