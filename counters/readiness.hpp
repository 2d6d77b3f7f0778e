#pragma once

#include "core/util/readiness.hpp"

namespace graylink::counters {

// Sweeps the ports once, and says what each gave.
Readiness check_readiness();

}  // namespace graylink::counters
