#pragma once

#include "core/evidence.hpp"
#include "core/verdict.hpp"

namespace graylink {

// The verdict on the evidence. `declared` may be empty. The same input gives the same verdict.
Verdict diagnose(const Evidence& evidence, const Topology& declared);

}  // namespace graylink
