#pragma once

#include "core/findings/finding.hpp"
#include "service/protocol/stored.hpp"

namespace graylink::service {

void put(const Finding& finding, pb::Finding& out);

// A later release may have stored names that this one lacks. That costs one finding at most.
std::optional<Finding> restore(const pb::Finding& in);

}  // namespace graylink::service
