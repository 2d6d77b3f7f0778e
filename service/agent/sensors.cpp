#include "service/agent/sensors.hpp"

#include <algorithm>
#include <utility>

#include <malloc.h>

#include "base/log.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstPause = 2s;
constexpr Clock::duration kLongestPause = 5min;

}  // namespace

Sensors::Sensors(const SensorSettings& settings) : settings_(settings) {
  for (const SensorKind* kind : enabled_sensors(settings)) slots_.push_back({kind});
}

SensorOutput Sensors::read(Time now, std::span<const std::string> closed_ports, AgentView& view,
                           bool is_last) {
  SensorOutput output;
  for (Slot& slot : slots_) {
    const Time began = Clock::now();
    try {
      if (!slot.sensor && !is_last && now >= slot.next_try) {
        slot.sensor = slot.kind->make(settings_);
        malloc_trim(0);  // loading a BPF program reads the kernel's types, which are megabytes
      }
      if (slot.sensor) {
        for (const std::string& port : closed_ports) slot.sensor->port_closed(port);
        slot.sensor->read(now, output, view);
        if (is_last) slot.sensor->flush(output, view);
        if (!std::exchange(slot.problem, "").empty())
          log::info("the {} sensor runs again", slot.kind->name);
      }
    } catch (const std::runtime_error& error) {
      if (std::exchange(slot.problem, error.what()) != error.what()) {
        log::warn("the {} sensor is off: {}", slot.kind->name, error.what());
      }
      const bool had_run = now - slot.next_try > kLongestPause;
      slot.pause = had_run ? kFirstPause : std::clamp(2 * slot.pause, kFirstPause, kLongestPause);
      slot.next_try = now + slot.pause;
      slot.sensor.reset();
    }
    if (!slot.problem.empty()) output.introduction.problems.push_back(slot.problem);
    view.collectors.push_back({slot.kind->name, slot.problem.empty(),
                               std::chrono::duration<double>(Clock::now() - began).count()});
  }
  return output;
}

void Sensors::close() {
  for (Slot& slot : slots_) slot = {slot.kind};
}

}  // namespace graylink::service
