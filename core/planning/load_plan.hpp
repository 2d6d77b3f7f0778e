#pragma once

#include "core/inference/bottlenecks.hpp"

namespace graylink::drift {

// The legs to fill at once in the next round, which share no link; none when enough is known. They
// cross each link twice, and then a suspect again, so the rounds do not grow with the fabric.
std::vector<const Leg*> plan_round(std::span<const Leg> legs, std::span<const TransferResult> done,
                                   const EcmpGroups& groups, LinkId links,
                                   std::optional<double> expected_gbps);

}  // namespace graylink::drift
