#pragma once

#include <stop_token>

namespace graylink {

// A token that is stopped by the first SIGINT or SIGTERM. A second signal ends the process.
std::stop_token stop_on_signal();

}  // namespace graylink
