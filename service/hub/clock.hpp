#pragma once

#include <chrono>

#include "service/store/store.hpp"

namespace graylink::service {

// The hub's uptime, which goes on from where the last hub on this database left it.
class HubClock {
 public:
  explicit HubClock(double start) : start_(start) {}

  double uptime() const { return start_ + seconds(std::chrono::steady_clock::now() - began_); }
  Stamp now() const { return {uptime(), unix_seconds()}; }

  static double unix_seconds() {
    return seconds(std::chrono::system_clock::now().time_since_epoch());
  }

 private:
  static double seconds(std::chrono::duration<double> time) { return time.count(); }

  double start_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace graylink::service
