#pragma once

#include "core/evidence/window.hpp"
#include "core/findings/ports.hpp"

namespace graylink {

// What was not seen well enough to call a fabric healthy, as a clause to follow "Unknown: ". It is
// empty if every NIC that took part was observed, and most of the links between those NICs.
std::string gap_in_coverage(const Window& whole, const Ports& ports,
                            const std::vector<bool>& is_observed);

}  // namespace graylink
