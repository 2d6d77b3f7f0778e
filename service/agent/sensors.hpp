#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {

// The sensors that are turned on. One that cannot run says why once, and the others go on.
class Sensors {
 public:
  explicit Sensors(const SensorSettings& settings);

  // With `is_last`, it also flushes them.
  SensorOutput read(Time now, std::span<const std::string> closed_ports, AgentView& view,
                    bool is_last);

  // Lets go of every device and hook. read() takes them up again.
  void close();

 private:
  struct Slot {
    const SensorKind* kind = nullptr;
    std::unique_ptr<Sensor> sensor;
    std::string problem;
    Time next_try;
    Clock::duration pause{};
  };

  const SensorSettings& settings_;
  std::vector<Slot> slots_;
};

}  // namespace graylink::service
