#pragma once

#include <optional>

#include "verbs/tracer/failures.hpp"

// The limit of the device, or the rule of the verbs, that a call's arguments break.
namespace graylink::tracer {

std::optional<Explanation> broken_rule(const FailedCall& call);

// For a change of a QP's state: what its mask lacks, or has too much of.
std::optional<Explanation> wrong_attributes(uint32_t type, uint32_t from, uint32_t to,
                                            uint32_t mask);

}  // namespace graylink::tracer
