#pragma once

#include <vector>

#include "core/util/readiness.hpp"

namespace graylink::xdp {

// Tries each BPF program for a moment. It puts none on an interface.
std::vector<Readiness> check_readiness();

}  // namespace graylink::xdp
