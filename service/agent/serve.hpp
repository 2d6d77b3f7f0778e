#pragma once

#include "service/agent/settings.hpp"

namespace graylink::service {

// Runs an agent until SIGINT or SIGTERM. It drops privileges, so there must be no other thread yet.
void serve_agent(const AgentSettings& settings);

}  // namespace graylink::service
