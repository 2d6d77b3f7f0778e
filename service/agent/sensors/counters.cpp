// Reads the ports' counters and settings.
#include <algorithm>
#include <utility>

#include "counters/collector.hpp"
#include "counters/increments.hpp"
#include "counters/pods.hpp"
#include "counters/readiness.hpp"
#include "counters/settings.hpp"
#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

class CounterSensor final : public Sensor {
 public:
  explicit CounterSensor(const SensorSettings& settings)
      : settings_(settings),
        collector_({.sysfs = settings.sysfs,
                    .devices = settings.ports.devices,
                    .settings = settings.has_hub()}),
        news_(settings.host) {}

  // A sweep begins on one call and is collected on the next, except for the first.
  void read(Time now, SensorOutput& out, AgentView& view) override {
    if (std::exchange(is_first_, false)) {
      flush(out, view);
    } else if (std::exchange(is_sweeping_, false)) {
      add(collector_.collect(), out, view);
    } else if (now >= next_sweep_) {
      collector_.start();
      is_sweeping_ = true;
      next_sweep_ = now + kPeriod - 100ms;
    }
    for (const counters::PortTotals& port : view.sweep.ports) {
      out.introduction.counted.push_back(counters::nic_record(port.id, settings_.host).identity);
    }
  }

  void flush(SensorOutput& out, AgentView& view) override {
    add(collector_.sweep(500ms), out, view);
  }

  void port_closed(const std::string& /*name*/) override { next_sweep_ = {}; }

 private:
  static constexpr auto kPeriod = 5s;

  void add(counters::Sweep sweep, SensorOutput& out, AgentView& view) {
    std::erase_if(sweep.ports, [&](const counters::PortTotals& port) {
      return settings_.ports.excludes(port.id.name) || settings_.ports.excludes(port.id.device);
    });
    for (PortRecord& port : counters::port_records(view.sweep, sweep, settings_.host)) {
      // The core does not use them. A check records them, and an agent has them in /metrics.
      if (!settings_.in_check) port.others.clear();
      out.ports.push_back(std::move(port));
    }
    std::ranges::move(news_.take(sweep), std::back_inserter(out.records));
    view.sweep = std::move(sweep);
  }

  const SensorSettings& settings_;
  counters::Collector collector_;
  counters::SettingsWatcher news_;
  bool is_first_ = true;
  bool is_sweeping_ = false;
  Time next_sweep_;
};

}  // namespace

SensorKind counter_sensor() {
  // The first reads a transceiver's light, and the second the sysfs of a pod.
  const auto capabilities = [](const SensorSettings& settings) {
    std::vector<int> needed{CAP_NET_ADMIN};
    if (counters::has_virtual_functions(settings.sysfs)) needed.push_back(CAP_SYS_PTRACE);
    return needed;
  };
  return {.name = "counters",
          .help = "Read the ports' counters",
          .runs_in_check = true,
          .make = make_sensor<CounterSensor>,
          .capabilities = capabilities,
          .readiness = counters::check_readiness};
}

}  // namespace graylink::service
