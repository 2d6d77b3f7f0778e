#pragma once

#include "service/agent/sensors/settings.hpp"

namespace graylink::service {

// Those of `graylink agent`, which also serves its own host.
struct AgentSettings : SensorSettings {
  HostPort address{"127.0.0.1", 9478};
  bool needs_address = false;  // otherwise it goes on without one that is taken
  std::string metrics_path = "/metrics";
};

}  // namespace graylink::service
