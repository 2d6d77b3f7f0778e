#pragma once

#include "service/agent/sensors.hpp"

namespace graylink::service {

// Reports the samples of this host's jobs, and the QPs of those that run without the sampler.
std::unique_ptr<Sensor> make_job_sensor(const AgentSettings& settings);

}  // namespace graylink::service
