// Learns which switch and port each RDMA port is plugged into, from lldpd or from the wire.
#include "service/agent/sensors/lldp.hpp"

#include <algorithm>
#include <future>

#include <absl/strings/str_split.h>

#include "base/command_output.hpp"
#include "base/environment.hpp"
#include "base/log.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/merge/files.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/agent/sensors/lldp_listener.hpp"
#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kAskingPeriod = 60s;
constexpr auto kLldpTimeout = 3s;
constexpr size_t kMaxCables = 256;

// Where lldpctl is, or empty if it is not installed or this user may not run it.
std::string find_lldpctl() {
  const std::vector<std::string> folders =
      absl::StrSplit(environment("PATH") + ":/usr/sbin:/usr/local/sbin", ':');
  for (const std::string& folder : folders) {
    std::string path = folder + "/lldpctl";
    if (folder.starts_with('/') && access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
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

std::string neighbours_line(const std::string& listing, const counters::Sweep& sweep,
                            const std::string& host) {
  Topology cables;
  try {
    if (!listing.empty()) cables = read_lldp_neighbours(listing, host);
  } catch (const Error& error) {
    log::warn("leaving out LLDP's neighbours: {}", error.what());
  }
  // Without the counters, nothing says which interfaces are RDMA ports.
  if (std::ranges::any_of(sweep.ports, [](const auto& it) { return !it.id.members.empty(); }))
    cables = rdma_cables(cables, sweep, host);
  const bool is_usable = cables.link_count() > 0 && cables.link_count() <= 2 * kMaxCables;
  return is_usable ? to_line(TopologyRecord{std::move(cables)}) : "";
}

class LldpSensor final : public Sensor {
 public:
  explicit LldpSensor(const SensorSettings& settings) : host_(settings.host) {
    if (lldpctl_.empty() || LldpListener::is_allowed()) listener_.emplace();
  }

  void read(Time now, SensorOutput& out, AgentView& view) override {
    if (answer_.valid() && answer_.wait_for(0s) == std::future_status::ready)
      told_ = answer_.get().value_or("");
    if (!lldpctl_.empty() && !answer_.valid() && now >= next_) {
      answer_ = std::async(std::launch::async, output_of,
                           std::vector<std::string>{lldpctl_, "-f", "keyvalue"}, kLldpTimeout);
      next_ = now + kAskingPeriod;
    }
    std::string heard;
    std::vector<std::string> interfaces;
    for (const counters::PortTotals& port : view.sweep.ports)
      std::ranges::copy(port.id.members, std::back_inserter(interfaces));
    if (listener_) {
      for (const std::string& interface : interfaces) listener_->join(interface);
      heard = listener_->read(now);
    }
    const std::pair facts(told_.empty() ? heard : told_, interfaces);
    if (std::exchange(facts_, facts) != facts)
      neighbours_ = neighbours_line(facts.first, view.sweep, host_);
    out.introduction.neighbours = neighbours_;
  }

 private:
  std::string host_;
  std::string lldpctl_ = find_lldpctl();
  std::optional<LldpListener> listener_;
  std::future<std::optional<std::string>> answer_;
  std::string told_;                                        // by lldpd
  std::pair<std::string, std::vector<std::string>> facts_;  // the neighbours, and RDMA's interfaces
  std::string neighbours_;
  Time next_;
};

Readiness lldp_readiness() {
  if (LldpListener::is_allowed())
    return {"LLDP", true, {"the agent can hear where each port is plugged in"}};
  const std::string path = find_lldpctl();
  if (path.empty()) return {"LLDP", false, {"it takes CAP_NET_RAW, or the right to run lldpctl"}};
  return {"LLDP", true, {"the agent can ask " + path + " where each port is plugged in"}};
}

}  // namespace

std::string ask_lldpd(const counters::Sweep& sweep, const std::string& host) {
  const std::string path = find_lldpctl();
  return path.empty()
             ? ""
             : neighbours_line(output_of({path, "-f", "keyvalue"}, kLldpTimeout).value_or(""),
                               sweep, host);
}

SensorKind lldp_sensor() {
  const auto runs = [](const SensorSettings& settings, bool flag) {
    return flag && settings.has_hub() && (LldpListener::is_allowed() || !find_lldpctl().empty());
  };
  return {.name = "lldp",
          .help = "Report each port's LLDP neighbour",
          .runs = runs,
          .make = make_sensor<LldpSensor>,
          .capabilities = [](const auto&) { return std::vector{CAP_NET_RAW}; },
          .readiness = lldp_readiness};
}

}  // namespace graylink::service
