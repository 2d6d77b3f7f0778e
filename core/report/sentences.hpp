#pragma once

#include "core/findings/candidate.hpp"

namespace graylink {

// Puts a candidate's facts, and what to do about it, into its finding.
void describe(Candidate& c);

std::string sentence_of(const fact::OddSetting& odd);

}  // namespace graylink
