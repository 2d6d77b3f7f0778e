#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace graylink {

// Whether a sensor can run on this host, as `graylink doctor` shows it.
struct Readiness {
  std::string sensor;
  bool ready = false;
  std::vector<std::string> details;  // what it would use, or what it lacks and the remedy
};

// For a sensor that is ready if it can be started, and whose failure to start says what it lacks.
inline Readiness try_sensor(const char* sensor, const char* use, void (*start)()) {
  try {
    start();
    return {sensor, true, {use}};
  } catch (const std::runtime_error& error) {
    return {sensor, false, {error.what()}};
  }
}

}  // namespace graylink
