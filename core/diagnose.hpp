#pragma once

#include "core/evidence/evidence.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// The verdict on the evidence. `declared` may be empty. The same input gives the same verdict.
Verdict diagnose(const Evidence& evidence, const Topology& declared);

}  // namespace graylink
