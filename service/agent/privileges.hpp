#pragma once

#include "service/agent/settings.hpp"

namespace graylink::service {

// Gives up, for good, every capability that these sensors will not need in order to open a device
// or a hook again. Capabilities belong to a thread, so call it before there is a second one.
void drop_privileges(const AgentSettings& settings);

}  // namespace graylink::service
