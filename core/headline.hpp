#pragma once

#include <string>

#include "core/report/verdict.hpp"

namespace graylink {

// A finding in one sentence: "Link leaf1 → spine2 loses 1.2% of packets (confidence 99.9%)."
std::string headline_of(const Finding& finding);

// "leaf1 (port swp3)", or "leaf1" if the port adds nothing.
std::string with_port(const std::string& node, const std::string& port);

// Whether its suspects are all parallel cables between the same two switches.
bool names_a_bundle(const Finding& finding);

}  // namespace graylink
