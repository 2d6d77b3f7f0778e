// Follows the RoCE flows on mirror ports.
#include <mutex>
#include <set>
#include <thread>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/error.hpp"
#include "service/agent/sensors/sensor.hpp"
#include "xdp/attachment.hpp"
#include "xdp/live_flows.hpp"
#include "xdp/observations.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

std::vector<xdp::Interface> interfaces_named(const std::vector<std::string>& names) {
  std::vector<xdp::Interface> interfaces;
  for (const std::string& name : std::set(names.begin(), names.end())) {
    interfaces.push_back(xdp::Interface::named(name));
  }
  return interfaces;
}

class MirrorSensor final : public Sensor {
 public:
  explicit MirrorSensor(const SensorSettings& settings)
      : interfaces_(interfaces_named(settings.mirrors)), flows_({.max_flows = kMaxFlows}) {
    for (const xdp::Interface& interface : interfaces_) {
      attachments_.emplace_back(interface, flows_.program_fd());
      log::info("watching the flows on {}", interface.name);
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { poll(stop); });
  }

  void read(Time now, SensorOutput& out, AgentView& /*view*/) override {
    for (const xdp::Interface& interface : interfaces_) {
      if (!interface.exists()) throw Error("{} has gone; bring it back", interface.name);
    }
    if (now < next_) return;
    next_ = now + kPeriod - 100ms;
    std::unique_lock lock(mutex_);
    if (!failure_.empty()) throw Error("{}", failure_);
    const std::array traffic{flows_.take(interfaces_.front().name)};
    lock.unlock();
    const std::array point{xdp::CapturePoint(traffic[0])};
    std::ranges::move(xdp::to_observations(traffic, point).observations,
                      std::back_inserter(out.observations));
  }

 private:
  // With 128 times each, this many flows fit in a report.
  static constexpr uint32_t kMaxFlows = 4096;
  static constexpr auto kPeriod = 2s;

  void poll(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      sleep_for(xdp::LiveFlows::kPollInterval, stop);
      const std::scoped_lock lock(mutex_);
      try {
        flows_.poll();
      } catch (const std::runtime_error& error) {
        failure_ = error.what();
      }
    }
  }

  std::vector<xdp::Interface> interfaces_;
  std::mutex mutex_;  // guards the next two
  xdp::LiveFlows flows_;
  std::string failure_;
  std::vector<xdp::Attachment> attachments_;
  Time next_;
  std::jthread thread_;
};

Readiness mirror_readiness() {
  return try_sensor("mirror ports",
                    "`graylink flows --interface` reads a mirror port or Soft-RoCE; an RDMA NIC "
                    "hides its own RoCE from XDP",
                    [] { const xdp::LiveFlows flows({.max_flows = 1}); });
}

}  // namespace

SensorKind mirror_sensor() {
  const auto capabilities = [](const auto&) {
    return std::vector{CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN, CAP_NET_RAW};
  };
  return {.name = "mirror",
          .help = "With --mirror, follow the flows there",
          .runs = [](const auto& settings, bool flag) { return flag && !settings.mirrors.empty(); },
          .make = make_sensor<MirrorSensor>,
          .capabilities = capabilities,
          .readiness = mirror_readiness};
}

}  // namespace graylink::service
