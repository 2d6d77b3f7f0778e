#pragma once

#include "core/evidence/evidence.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// The verdict on the evidence. `declared` may be empty. The same input gives the same verdict.
// `explanation`, if given, gains lines that say what each pass changed.
Verdict diagnose(const Evidence& evidence, const Topology& declared,
                 std::vector<std::string>* explanation = nullptr);

}  // namespace graylink
