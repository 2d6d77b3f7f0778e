#pragma once

#include <string>

#include "core/report/verdict.hpp"

namespace graylink {

// A finding in one sentence: "Link leaf1 → spine2 loses 1.2% of packets (confidence 99.9%)."
std::string headline_of(const Finding& finding);

// "Cleared: " or the like for a finding that has closed, and nothing for an open one.
std::string_view prefix_of(Finding::Outcome outcome);

}  // namespace graylink
