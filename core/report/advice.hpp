#pragma once

#include "core/findings/candidate.hpp"

namespace graylink {

// What an operator should do about a finding, in order.
std::vector<std::string> next_steps(const Candidate& c);

// "leaf1 (port swp3)", or "leaf1" if the port adds nothing.
std::string with_port(const std::string& node, const std::string& port);

// Whether its suspects are all parallel cables between the same two switches.
bool names_a_bundle(const Finding& finding);

}  // namespace graylink
