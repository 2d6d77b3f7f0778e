#pragma once

#include "verbs/tracer/audit_pass.hpp"

namespace graylink::tracer {

// Reports on the objects of processes that started before the tracer, whose own view is unknown.
void audit_untraced(AuditPass& pass);

}  // namespace graylink::tracer
