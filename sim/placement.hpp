#pragma once

#include "sim/fault.hpp"

// Chooses faults, and works out where and when each acts and what it does to packets.
namespace graylink::sim {

// Faults of these kinds, of which one at most is a whole switch. Half of them start part-way
// through `seconds`.
std::vector<FaultRequest> draw_faults(std::span<const FaultKind> kinds, size_t count,
                                      double seconds, Rng& rng);

// Places faults at random, no two on one cable, switch or host.
std::vector<Fault> place_faults(const Fabric& fabric, std::span<const FaultRequest> requests,
                                double seconds, uint64_t seed);

}  // namespace graylink::sim
