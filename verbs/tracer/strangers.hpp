#pragma once

#include "verbs/tracer/sweep.hpp"

namespace graylink::tracer {

// Reports on the objects of processes that are older than the tracer, whose beliefs are unknown.
void audit_strangers(Sweep& sweep);

}  // namespace graylink::tracer
