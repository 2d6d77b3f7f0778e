#pragma once

#include "core/evidence/evidence.hpp"

namespace graylink::sources {

// The records by which later evidence is compared with this. None if it has nothing to compare.
std::vector<Record> baseline_of(const Evidence& evidence, const Topology& declared);

}  // namespace graylink::sources
