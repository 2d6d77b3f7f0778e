#pragma once

#include <vector>

#include "core/util/readiness.hpp"
#include "verbs/ports.hpp"

namespace graylink::verbs {

// Tries what the prober and the path tracer would do on each port, without sending a packet.
std::vector<Readiness> check_readiness(const PortChoice& choice);

}  // namespace graylink::verbs
