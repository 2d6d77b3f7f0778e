#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {

// To add a sensor, define a function that returns its SensorKind in a file of this folder, and
// name the function here. LLDP and the kernel's log need the ports that the counters have found.
#define GRAYLINK_SENSORS(ROW) \
  ROW(counter_sensor)         \
  ROW(lldp_sensor)            \
  ROW(kernel_log_sensor)      \
  ROW(job_sensor)             \
  ROW(mirror_sensor)          \
  ROW(drop_sensor)            \
  ROW(syscall_sensor)         \
  ROW(wan_sensor)

#define GRAYLINK_DECLARE(describe) SensorKind describe();
#define GRAYLINK_CALL(describe) describe(),

GRAYLINK_SENSORS(GRAYLINK_DECLARE)  // NOLINT(readability-redundant-declaration)

const std::vector<SensorKind>& all_sensors() {
  static const std::vector<SensorKind> kAll{GRAYLINK_SENSORS(GRAYLINK_CALL)};
  return kAll;
}

std::vector<const SensorKind*> enabled_sensors(const SensorSettings& settings) {
  std::vector<const SensorKind*> enabled;
  for (const SensorKind& kind : all_sensors()) {
    if (kind.runs(settings, settings.collects(kind.name))) enabled.push_back(&kind);
  }
  return enabled;
}

}  // namespace graylink::service
