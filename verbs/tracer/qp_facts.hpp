#pragma once

#include "verbs/tracer/audit_pass.hpp"
#include "verbs/tracer/qp_causes.hpp"

namespace graylink::tracer {

// Adds whether a QP's port is down, or its GID has gone.
void add_port_facts(const AuditPass& pass, const DeviceView& device, const Object& qp,
                    QpFacts& facts);

// The facts about a failed QP of the device `name`. `serial` is that of its context, or 0 if it has
// none, and `notice` may be null.
QpFacts facts_of_failure(const AuditPass& pass, uint32_t serial, const Object& qp,
                         const std::string& name, const Notice* notice);

}  // namespace graylink::tracer
