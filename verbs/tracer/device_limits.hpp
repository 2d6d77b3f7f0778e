#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <string>

namespace graylink::tracer {

// What a device can do. It is empty if the device could not be asked.
struct DeviceLimits {
  std::map<std::string, uint64_t, std::less<>> most;  // by the names in ibv_device_attr
  bool lacks_odp = false;
  bool is_roce = false;
};

// Asks each device once, on a thread that nothing waits long for, since its driver may hang.
class LimitsCache {
 public:
  void ask(const std::string& device);
  DeviceLimits of(const std::string& device, std::chrono::milliseconds patience);

 private:
  std::map<std::string, std::shared_future<DeviceLimits>> asked_;
};

}  // namespace graylink::tracer
