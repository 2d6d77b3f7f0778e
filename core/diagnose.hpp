#pragma once

#include "core/evidence.hpp"
#include "core/verdict.hpp"

namespace graylink {

// A fault that is less probable than this is only a doubt, which leaves its link unobserved.
constexpr double kLeastConfidence = 0.9;

// About this many packets must cross a link before 1% loss on it would show.
constexpr double kPacketsToObserve = 170;

// The verdict on the evidence. `declared` may be empty. The same input gives the same verdict.
Verdict diagnose(const Evidence& evidence, const Topology& declared);

}  // namespace graylink
