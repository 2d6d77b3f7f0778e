#include "core/follow_up.hpp"

namespace graylink {

std::vector<FollowUp> plan_follow_ups(const Verdict& /*verdict*/,
                                      std::span<const ProbeEndpoint> /*endpoints*/,
                                      std::span<const PlannedFlow> /*plan*/,
                                      const PathLookup& /*traced*/, double /*packets_per_second*/) {
  return {};
}

}  // namespace graylink
