// Reports RDMA system calls that fail or hang, and state that differs from the kernel's.
#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include <malloc.h>
#include <sys/resource.h>

#include "base/log.hpp"
#include "base/poll.hpp"
#include "core/util/error.hpp"
#include "service/agent/sensors/sensor.hpp"
#include "verbs/tracer/support.hpp"
#include "verbs/tracer/tracer.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

// In one report, of drivers' faults and again of the rest. The metrics count them all.
constexpr size_t kMaxEvents = 32;
constexpr int kNiceness = 10;

bool is_chosen(const verbs::PortChoice& choice, const std::string& device) {
  const auto names_it = [&](const std::string& it) { return it.substr(0, it.find(':')) == device; };
  return !choice.excludes(device) &&
         (choice.devices.empty() || std::ranges::any_of(choice.devices, names_it));
}

// Loading the hooks takes a while, and a failure should be looked at before its process exits, so
// the tracer has a thread of its own.
class SyscallSensor final : public Sensor {
 public:
  explicit SyscallSensor(const SensorSettings& settings) {
    tracer::require_support();
    thread_ = std::jthread([this, &settings](const std::stop_token& stop) {
      try {
        trace(settings, stop);
      } catch (const std::runtime_error& error) {
        const std::scoped_lock lock(mutex_);
        failure_ = error.what();
      }
    });
  }

  void read(Time /*now*/, SensorOutput& out, AgentView& view) override {
    const std::scoped_lock lock(mutex_);
    view.trace = counts_;
    for (std::vector<Record>* events : {&faults_, &others_})
      std::ranges::move(std::exchange(*events, {}), std::back_inserter(out.records));
    if (!failure_.empty()) throw Error("{}", failure_);
  }

 private:
  void trace(const SensorSettings& settings, const std::stop_token& stop) {
    // Loading takes seconds of CPU time, which the probes must not wait for.
    setpriority(PRIO_PROCESS, gettid(), kNiceness);
    tracer::TracerSettings own{.host = settings.host, .dump_period = 5s};
    own.hooks.functions = settings.syscall_functions;
    own.watches = [&](const std::string& device) { return is_chosen(settings.ports, device); };
    own.on_event = [this](const DriverRecord& event) { keep(event); };
    tracer::Tracer tracer(std::move(own));
    malloc_trim(0);  // the kernel's types were megabytes
    log::info("tracing RDMA calls");

    const EventFd stopping;
    const std::stop_callback wake(stop, [&] { stopping.ring(); });
    while (!stop.stop_requested()) {
      auto counts = std::make_shared<const tracer::TraceCounts>(tracer.counts());
      std::unique_lock lock(mutex_);
      counts_ = std::move(counts);
      lock.unlock();
      tracer.run_for(2s, stopping.watch().fd);
    }
  }

  void keep(const DriverRecord& event) {
    if (event.event == DriverRecord::Event::state || event.informational) return;
    const bool is_fault = event.blame == DriverRecord::Blame::driver;
    const std::scoped_lock lock(mutex_);
    std::vector<Record>& events = is_fault ? faults_ : others_;
    if (events.size() == kMaxEvents) return;
    events.emplace_back(std::make_shared<const DriverRecord>(event));
    log::write(is_fault ? log::Level::warn : log::Level::debug,
               fmt::format("{} {}: {}", event.device, event.who(), event.what()));
  }

  std::mutex mutex_;  // guards the next four
  std::vector<Record> faults_;
  std::vector<Record> others_;
  std::shared_ptr<const tracer::TraceCounts> counts_;
  std::string failure_;
  std::jthread thread_;
};

}  // namespace

SensorKind syscall_sensor() {
  // A module's BTF opens only to CAP_SYS_ADMIN. The last two read a process's job from /proc.
  const auto capabilities = [](const auto&) {
    return std::vector{CAP_BPF,       CAP_PERFMON,    CAP_SYS_ADMIN,
                       CAP_NET_ADMIN, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH};
  };
  return {.name = "syscalls",
          .help = "Trace RDMA calls that fail or hang",
          .runs = [](const auto&, bool flag) { return flag && tracer::has_rdma_support(); },
          .make = make_sensor<SyscallSensor>,
          .capabilities = capabilities,
          .readiness = tracer::check_readiness};
}

}  // namespace graylink::service
