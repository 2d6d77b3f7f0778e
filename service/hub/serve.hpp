#pragma once

#include <stop_token>

#include "service/hub/settings.hpp"

namespace graylink::service {

// Throws for settings that cannot work. It opens no socket and no database.
void check_settings(const HubSettings& settings);

// Runs a hub until it is stopped.
void serve_hub(const HubSettings& settings, const std::stop_token& stop);

}  // namespace graylink::service
