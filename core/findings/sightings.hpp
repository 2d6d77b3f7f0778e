#pragma once

#include <span>
#include <vector>

#include "core/findings/candidate.hpp"
#include "core/findings/ports.hpp"
#include "core/findings/sighting.hpp"

namespace graylink {

// Of an open finding, from live evidence whose ticks count from `origin`.
std::vector<Sighting> sightings_of(const Finding& finding, std::span<const Candidate> candidates,
                                   const Evidence& evidence, const Ports& ports, double origin);

}  // namespace graylink
