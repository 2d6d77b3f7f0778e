#pragma once

#include <string>
#include <vector>

namespace graylink {

// Whether a sensor can run on this host, as `graylink doctor` shows it.
struct Readiness {
  std::string sensor;
  bool ready = false;
  std::vector<std::string> details;  // what it would use, or what it lacks and the remedy
};

}  // namespace graylink
