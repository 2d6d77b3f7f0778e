#pragma once

#include "service/agent/sensors.hpp"

namespace graylink::service {

// Runs the WAN's recorders, and posts their batches to the hub by way of a spool of its own.
std::unique_ptr<Sensor> make_wan_sensor(const AgentSettings& settings);

}  // namespace graylink::service
