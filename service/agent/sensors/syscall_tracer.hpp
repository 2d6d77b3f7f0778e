#pragma once

#include "service/agent/sensors.hpp"

namespace graylink::service {

// Whether it is turned on, and this kernel has RDMA calls to trace.
bool traces_syscalls(const AgentSettings& settings);

std::unique_ptr<Sensor> make_syscall_sensor(const AgentSettings& settings);

}  // namespace graylink::service
