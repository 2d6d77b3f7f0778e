// Reports what the kernel logs of the RDMA NICs: module, firmware and PCIe errors, and lost links.
#include "service/agent/sensors/kernel_log.hpp"

#include <array>
#include <filesystem>

#include <fcntl.h>
#include <unistd.h>

#include "base/os_error.hpp"
#include "counters/words.hpp"
#include "postmortem/causes/causes.hpp"
#include "postmortem/readers/logs.hpp"
#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxLinesAtOnce = 1000;

class KernelLogSensor final : public Sensor {
 public:
  explicit KernelLogSensor(const SensorSettings& settings)
      : host_(settings.host), log_(settings.sysfs, KernelLog::Start::now) {}

  void read(Time /*now*/, SensorOutput& out, AgentView& view) override {
    std::vector<EventRecord> lines = log_.read(host_, view.sweep.ports);
    std::erase_if(lines, [](const EventRecord& it) { return it.device.empty(); });
    if (lines.empty()) return;
    postmortem::Account account;
    postmortem::Logs logs(account);
    logs.begin_file("the kernel's log");
    for (const EventRecord& it : lines)
      logs.read_line(it.text, {.host = it.host, .t = it.t, .device = it.device});
    logs.end_file();
    for (EventRecord& fault : postmortem::nic_faults(account)) {
      // The port's counters tell a flap or a lasting loss from a restart.
      if (fault.what == EventRecord::What::port_lost || fault.what == EventRecord::What::flapping)
        fault.what = EventRecord::What::link_down;
      fault.text = "the kernel's log says" + fault.text.substr(fault.text.find(": "));
      out.records.push_back(boxed(std::move(fault)));
    }
  }

 private:
  std::string host_;
  KernelLog log_;
};

Readiness kernel_log_readiness() {
  return try_sensor("kernel log", "the agent can read the NICs' module, firmware and PCIe errors",
                    [] { const KernelLog log("/sys", KernelLog::Start::now); });
}

}  // namespace

KernelLog::KernelLog(std::string sysfs, Start start)
    : sysfs_(std::move(sysfs)),
      fd_(open((sysfs_ + "/../dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!fd_) throw OsError(errno, "read /dev/kmsg", "run as root, or grant CAP_SYSLOG");
  if (start == Start::now) lseek(fd_.get(), 0, SEEK_END);
}

// A line is "PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT", and the kernel's own priorities are below 8.
std::vector<EventRecord> KernelLog::read(const std::string& host,
                                         const std::vector<counters::PortTotals>& ports) {
  std::array<char, 8192> buffer{};
  for (size_t lines = 0; lines < kMaxLinesAtOnce; ++lines) {
    const ssize_t size = ::read(fd_.get(), buffer.data(), buffer.size());
    if (size == 0 || (size < 0 && errno != EPIPE)) break;  // after EPIPE, some were overwritten
    if (size > 0) unread_.append(buffer.data(), size);
  }
  const std::string whole = unread_.substr(0, unread_.rfind('\n') + 1);
  unread_.erase(0, whole.size());
  if (whole.empty()) return {};

  std::map<std::string, std::string> by_pci;
  for (const counters::PortTotals& port : ports) {
    std::error_code ignored;
    const std::string pci =
        std::filesystem::read_symlink(
            fmt::format("{}/class/infiniband/{}/device", sysfs_, port.id.device), ignored)
            .filename();
    if (!pci.empty()) by_pci.try_emplace(pci, port.id.name);
  }
  const std::chrono::duration<double> booted = std::chrono::system_clock::now().time_since_epoch() -
                                               std::chrono::steady_clock::now().time_since_epoch();
  std::vector<EventRecord> events;
  for (const std::string_view line : counters::split(whole, "\n")) {
    const std::vector<std::string_view> fields =
        counters::split(line.substr(0, line.find(';')), ",");
    if (fields.size() < 3 || counters::whole_number(fields[0]).value_or(8) >= 8) continue;
    const double uptime = static_cast<double>(counters::whole_number(fields[2]).value_or(0)) / 1e6;
    const std::string_view text = line.substr(line.find(';') + 1, EventRecord::kMaxTextBytes / 2);
    const auto nic = std::ranges::find_if(
        by_pci, [&](const auto& it) { return text.find(it.first) != std::string_view::npos; });
    events.push_back({booted.count() + uptime, EventRecord::What::logged, host,
                      nic == by_pci.end() ? "" : nic->second,
                      fmt::format("[{:.6f}] {}", uptime, text)});
  }
  return events;
}

SensorKind kernel_log_sensor() {
  const auto runs = [](const SensorSettings& settings, bool flag) {
    return flag && settings.has_hub() &&
           Fd(open((settings.sysfs + "/../dev/kmsg").c_str(), O_RDONLY | O_CLOEXEC));
  };
  return {.name = "kmsg",
          .help = "Report the NICs' errors in the kernel's log",
          .runs = runs,
          .make = make_sensor<KernelLogSensor>,
          .capabilities = [](const auto&) { return std::vector{CAP_SYSLOG}; },
          .readiness = kernel_log_readiness};
}

}  // namespace graylink::service
