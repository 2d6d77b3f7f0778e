#include "service/agent/sensors.hpp"

#include <algorithm>
#include <utility>

#include <malloc.h>

#include "base/log.hpp"
#include "counters/collector.hpp"
#include "counters/increments.hpp"
#include "counters/settings.hpp"
#include "service/agent/sensors/jobs.hpp"
#include "service/agent/sensors/syscall_tracer.hpp"
#include "service/agent/sensors/wan.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstPause = 2s;
constexpr Clock::duration kLongestPause = 5min;

class CounterSensor final : public Sensor {
 public:
  explicit CounterSensor(const AgentSettings& settings)
      : settings_(settings),
        collector_({.sysfs = settings.sysfs,
                    .devices = settings.ports.devices,
                    .settings = settings.hub.has_value()}),
        news_(settings.host) {}

  // A sweep begins on one call and is collected on the next, except for the first.
  void read(Time now, Sensed& out, AgentView& view) override {
    if (is_first_) collector_.start();
    if (is_first_ || std::exchange(is_sweeping_, false)) {
      counters::Sweep sweep = collector_.collect(std::exchange(is_first_, false) ? 500ms : 0ms);
      std::erase_if(sweep.ports, [&](const counters::PortTotals& port) {
        return settings_.ports.excludes(port.id.name) || settings_.ports.excludes(port.id.device);
      });
      out.ports = counters::port_records(view.sweep, sweep, settings_.host);
      // The core makes nothing of them, and /metrics has their totals.
      for (PortRecord& port : out.ports) port.others.clear();
      std::ranges::move(news_.take(sweep), std::back_inserter(out.records));
      view.sweep = std::move(sweep);
    } else if (now >= next_sweep_) {
      collector_.start();
      is_sweeping_ = true;
      next_sweep_ = now + kPeriod - 100ms;
    }
    for (const counters::PortTotals& port : view.sweep.ports) {
      out.introduction.counted.push_back(counters::nic_record(port.id, settings_.host).identity);
    }
  }

  void port_closed(const std::string& /*name*/) override { next_sweep_ = {}; }

 private:
  static constexpr auto kPeriod = 5s;

  const AgentSettings& settings_;
  counters::Collector collector_;
  counters::SettingsNews news_;
  bool is_first_ = true;
  bool is_sweeping_ = false;
  Time next_sweep_;
};

}  // namespace

std::unique_ptr<Sensor> make_counter_sensor(const AgentSettings& settings) {
  return std::make_unique<CounterSensor>(settings);
}

Sensors::Sensors(const AgentSettings& settings) : settings_(settings) {
  if (settings.counters) slots_.push_back({"counters", make_counter_sensor});
  if (settings.lldp && settings.hub && !find_lldpctl().empty())
    slots_.push_back({"lldp", make_lldp_sensor});
  if (settings.jobs && settings.hub) slots_.push_back({"jobs", make_job_sensor});
  if (!settings.mirrors.empty()) slots_.push_back({"mirror", make_mirror_sensor});
  if (traces_syscalls(settings)) slots_.push_back({"syscalls", make_syscall_sensor});
  if (!settings.sites.empty()) slots_.push_back({"wan", make_wan_sensor});
  if (settings.drops) slots_.push_back({"drops", make_drop_sensor});
}

Sensed Sensors::read(Time now, std::span<const std::string> closed_ports, AgentView& view) {
  Sensed sensed;
  for (Slot& slot : slots_) {
    const Time began = Clock::now();
    try {
      if (!slot.sensor && now >= slot.next_try) {
        slot.sensor = slot.make(settings_);
        malloc_trim(0);  // loading a BPF program reads the kernel's types, which are megabytes
      }
      if (slot.sensor) {
        for (const std::string& port : closed_ports) slot.sensor->port_closed(port);
        slot.sensor->read(now, sensed, view);
        if (!std::exchange(slot.problem, "").empty())
          log::info("the {} sensor runs again", slot.name);
      }
    } catch (const std::runtime_error& error) {
      if (std::exchange(slot.problem, error.what()) != error.what()) {
        log::warn("the {} sensor is off: {}", slot.name, error.what());
      }
      const bool had_run = now - slot.next_try > kLongestPause;
      slot.pause = had_run ? kFirstPause : std::clamp(2 * slot.pause, kFirstPause, kLongestPause);
      slot.next_try = now + slot.pause;
      slot.sensor.reset();
    }
    if (!slot.problem.empty()) sensed.introduction.problems.push_back(slot.problem);
    view.collectors.push_back({slot.name, slot.problem.empty(),
                               std::chrono::duration<double>(Clock::now() - began).count()});
  }
  return sensed;
}

void Sensors::close() {
  for (Slot& slot : slots_) slot = {slot.name, slot.make};
}

}  // namespace graylink::service
