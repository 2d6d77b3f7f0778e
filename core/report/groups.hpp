#pragma once

#include "core/report/verdict.hpp"
#include "core/topology/routing.hpp"

namespace graylink {

// Fewer findings than this are each told by themselves.
constexpr size_t kMinGroup = 4;

// Gathers the findings of one symptom by what they share, so that a failure of hundreds of links
// takes a few lines.
void group_findings(const Router& router, Verdict& verdict);

// "12 links of spine3 lose 2.1% to 4.0% of packets: leaf1 → spine3, ...", for findings of one
// symptom.
std::string headline_of_group(std::string_view name, std::span<const Finding* const> members);

}  // namespace graylink
