#pragma once

#include "verbs/tracer/qp_causes.hpp"
#include "verbs/tracer/sweep.hpp"

namespace graylink::tracer {

// Adds whether a QP's port is down, or its GID has gone.
void add_port_facts(const Sweep& sweep, const DeviceView& device, const Object& qp, QpFacts& facts);

// All that is known around a failed QP of the device `name`. The serial number of its context is 0
// if it has none, and `notice` may be null.
QpFacts facts_of_failure(const Sweep& sweep, uint32_t serial, const Object& qp,
                         const std::string& name, const Notice* notice);

}  // namespace graylink::tracer
