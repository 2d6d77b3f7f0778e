#pragma once

#include "core/util/readiness.hpp"

// Whether this host and this process can trace at all.
namespace graylink::tracer {

// Whether the kernel's verbs interface is there, or can be loaded.
bool has_rdma_support();

// Throws an Error that names everything that is missing.
void require_support();

Readiness check_readiness();

}  // namespace graylink::tracer
