// Counts where the kernel drops RoCE packets.
#include "service/agent/sensors/sensor.hpp"
#include "xdp/drop_counter.hpp"

namespace graylink::service {
namespace {

class DropSensor final : public Sensor {
 public:
  explicit DropSensor(const SensorSettings& /*settings*/) {}

  void read(Time now, SensorOutput& /*out*/, AgentView& view) override {
    if (now < next_) return;
    next_ = now + std::chrono::seconds(5);
    view.drops.clear();
    for (const xdp::Drop& drop : counter_.report().drops) {
      view.drops.push_back({drop.function, drop.reason, drop.packets});
    }
  }

 private:
  xdp::DropCounter counter_;
  Time next_;
};

Readiness drop_readiness() {
  return try_sensor("kernel drops", "`graylink drops` can trace where this kernel drops RoCE",
                    [] { const xdp::DropCounter counter; });
}

}  // namespace

SensorKind drop_sensor() {
  // The last is needed to name kernel functions.
  const auto capabilities = [](const auto&) {
    return std::vector{CAP_BPF, CAP_PERFMON, CAP_SYSLOG};
  };
  return {.name = "drops",
          .help = "Count the kernel's drops of RoCE",
          .is_on_by_default = false,
          .make = make_sensor<DropSensor>,
          .capabilities = capabilities,
          .readiness = drop_readiness};
}

}  // namespace graylink::service
