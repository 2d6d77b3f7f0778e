#pragma once

#include <string>
#include <vector>

#include "core/report/verdict.hpp"

namespace graylink {

// What an operator should do about a finding, in order.
std::vector<std::string> next_steps(const Topology& fabric, const Finding& finding);

}  // namespace graylink
