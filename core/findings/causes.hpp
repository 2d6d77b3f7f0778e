#pragma once

#include <vector>

#include "core/findings/cases.hpp"
#include "core/findings/counters/ports.hpp"

namespace graylink {

// What the counters add to the prior of each suspect, for one family of symptoms.
inference::Hints hints_from(std::span<const Finding> clues, Family family,
                            const inference::Incidence& incidence);

// Gives each case its cause, from its own shape and from the clues about its suspect. A sure clue
// that no case takes up becomes a case.
void find_causes(std::vector<Case>& cases, std::vector<Finding> clues, const Ports& ports,
                 const inference::Incidence& incidence, const Window& window);

}  // namespace graylink
