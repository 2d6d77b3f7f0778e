#pragma once

#include <memory>
#include <string>
#include <vector>

#include <linux/capability.h>

#include "core/util/readiness.hpp"
#include "service/agent/sensors/settings.hpp"
#include "service/export/views.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {

struct SensorOutput {
  std::vector<Observation> observations;
  std::vector<PortRecord> ports;
  std::vector<Record> records;  // of every other kind
  Introduction introduction;
};

// It holds its devices and hooks for as long as it lives.
class Sensor {
 public:
  virtual ~Sensor() = default;

  // Called about once a second, and must not wait. It adds what is new to `out`, and keeps its own
  // part of `view` up to date. If it throws, it is made again later.
  virtual void read(Time now, SensorOutput& out, AgentView& view) = 0;

  // Follows the last read(). It may wait a moment, to add what the next one would have.
  virtual void flush(SensorOutput& /*out*/, AgentView& /*view*/) {}

  // A port has gone down, changed or is being removed.
  virtual void port_closed(const std::string& /*name*/) {}
};

// All that the rest of the program knows of a sensor.
struct SensorKind {
  std::string name;  // as in --[no-]collector.NAME and in graylink_collector_success
  std::string help;  // of that flag
  bool is_on_by_default = true;
  bool runs_in_check = false;

  // Whether it runs on this host, with these settings and this value of its flag.
  bool (*runs)(const SensorSettings&, bool flag) = [](const auto&, bool flag) { return flag; };
  std::unique_ptr<Sensor> (*make)(const SensorSettings&) = nullptr;

  // Those that the agent must keep in order to make it, such as CAP_BPF.
  std::vector<int> (*capabilities)(const SensorSettings&) = [](const auto&) {
    return std::vector<int>();
  };

  Readiness (*readiness)() = nullptr;  // for `graylink doctor`
};

template <class Concrete>
std::unique_ptr<Sensor> make_sensor(const SensorSettings& settings) {
  return std::make_unique<Concrete>(settings);
}

// Every sensor but the probers, in the order in which they are read.
const std::vector<SensorKind>& all_sensors();

// Those of them that these settings turn on.
std::vector<const SensorKind*> enabled_sensors(const SensorSettings& settings);

}  // namespace graylink::service
