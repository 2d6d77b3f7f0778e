// Asks lldpd which switch and port each RDMA port is plugged into.
#include <algorithm>
#include <csignal>
#include <future>

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/poll.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/merge/files.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kAskingPeriod = 60s;
constexpr auto kLldpTimeout = 3s;
constexpr size_t kMaxOutputBytes = size_t{4} << 20;
constexpr size_t kMaxCables = 256;

// Where lldpctl is, or empty if it is not installed.
std::string find_lldpctl() {
  const std::vector<std::string> folders =
      absl::StrSplit(environment("PATH") + ":/usr/sbin:/usr/local/sbin", ':');
  for (const std::string& folder : folders) {
    std::string path = folder + "/lldpctl";
    if (folder.starts_with('/') && access(path.c_str(), F_OK) == 0) return path;
  }
  return "";
}

// What the program printed, or nothing if it failed, as it does while lldpd is not running.
std::optional<std::string> ask(const std::string& lldpctl) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw OsError(errno, "make a pipe", "allow more open files");
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);  // such as RDMA devices
  std::array<std::string, 3> words{"lldpctl", "-f", "keyvalue"};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  std::array<char*, 1> no_variables{};
  pid_t child = 0;
  const int code = posix_spawn(&child, lldpctl.c_str(), &actions, nullptr, arguments.data(),
                               no_variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    throw OsError(code, "run " + lldpctl,
                  "add this user to the group that may run it, or give --no-collector.lldp");
  }
  writing = Fd();

  std::string output;
  std::array<char, 4096> piece{};
  const Time deadline = Clock::now() + kLldpTimeout;
  bool ended = false;
  while (!ended && output.size() < kMaxOutputBytes && Clock::now() < deadline) {
    std::array fds{pollfd{.fd = reading.get(), .events = POLLIN}};
    poll_until(fds, deadline);
    if (fds[0].revents == 0) continue;
    const ssize_t count = read(reading.get(), piece.data(), piece.size());
    ended = count <= 0;
    if (!ended) output.append(piece.data(), count);
  }
  if (!ended) kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0 ? std::optional(output) : std::nullopt;
}

// The cables of the RDMA ports alone, with each port under its own name and not its interface's.
Topology rdma_cables(const Topology& seen, const counters::Sweep& sweep, const std::string& host) {
  Topology cables;
  for (const counters::PortTotals& port : sweep.ports) {
    for (const std::string& interface : port.id.members) {
      const auto nic = seen.find(std::string(host).append("/").append(interface));
      if (!nic) continue;
      for (const LinkId link : seen.links_from(*nic)) {
        if (cables.link_count() >= 2 * kMaxCables) return cables;
        Port far = seen.to(link);
        far.node = cables.add_node(seen.node(far.node));
        cables.add_cable({cables.add_node({.name = host + "/" + port.id.name, .host = host})}, far);
      }
    }
  }
  return cables;
}

class LldpSensor final : public Sensor {
 public:
  explicit LldpSensor(const SensorSettings& settings) : host_(settings.host) {}

  void read(Time now, SensorOutput& out, AgentView& view) override {
    if (answer_.valid() && answer_.wait_for(0s) == std::future_status::ready) {
      const std::optional<std::string> output = answer_.get();
      if (!output) log::debug("lldpctl failed; lldpd may not be running");
      Topology cables = output ? read_lldp_neighbours(*output, host_) : Topology();
      // Without the counters, nothing says which interfaces are RDMA ports.
      const auto has_interface = [](const auto& port) { return !port.id.members.empty(); };
      if (std::ranges::any_of(view.sweep.ports, has_interface)) {
        cables = rdma_cables(cables, view.sweep, host_);
      }
      const bool is_usable = cables.link_count() > 0 && cables.link_count() <= 2 * kMaxCables;
      neighbours_ = is_usable ? to_line(TopologyRecord{std::move(cables)}) : "";
    }
    if (!answer_.valid() && now >= next_) {
      answer_ = std::async(std::launch::async, ask, lldpctl_);
      next_ = now + kAskingPeriod;
    }
    out.introduction.neighbours = neighbours_;
  }

 private:
  std::string host_;
  std::string lldpctl_ = find_lldpctl();
  std::future<std::optional<std::string>> answer_;
  std::string neighbours_;
  Time next_;
};

Readiness lldp_readiness() {
  const std::string path = find_lldpctl();
  if (path.empty()) return {"LLDP", false, {"there is no lldpctl; install lldpd"}};
  return {"LLDP", true, {"the agent can ask " + path + " where each port is plugged in"}};
}

}  // namespace

SensorKind lldp_sensor() {
  const auto runs = [](const SensorSettings& settings, bool flag) {
    return flag && settings.has_hub() && !find_lldpctl().empty();
  };
  return {.name = "lldp",
          .help = "Report lldpd's neighbours",
          .runs = runs,
          .make = make_sensor<LldpSensor>,
          // Debian lets only the group adm run lldpctl, and root is not in it.
          .capabilities = [](const auto&) { return std::vector{CAP_DAC_OVERRIDE}; },
          .readiness = lldp_readiness};
}

}  // namespace graylink::service
