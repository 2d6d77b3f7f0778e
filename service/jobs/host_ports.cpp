#include "service/jobs/host_ports.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "core/util/text.hpp"
#include "counters/inventory.hpp"
#include "verbs/functions.hpp"

namespace graylink::service {
namespace {

namespace fs = std::filesystem;

constexpr double kSurveySeconds = 30;

constexpr size_t kRisesKept = 256;

// Counters of the RNR NAKs that a port's requests were answered with, as each driver names them.
constexpr std::array kRnrCounters{"rnr_nak_retry_err", "rcvd_rnr_err", "rnr_naks_rcvd",
                                  "req_rx_rnr_retry_err", "RNR received"};

std::string line_in(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

std::vector<fs::path> entries_in(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(directory, error); !error && it != end(it); it.increment(error))
    entries.push_back(it->path());
  std::ranges::sort(entries, natural_less, [](const fs::path& it) { return it.string(); });
  return entries;
}

// These drivers give a connected QP the source port of rdma_get_udp_sport(). Soft-RoCE has a parent
// interface in place of a driver.
bool follows_flow_label(const fs::path& device) {
  std::error_code error;
  const std::string driver = fs::read_symlink(device / "device/driver", error).filename();
  return fs::exists(device / "parent", error) || driver.starts_with("mlx5_core") ||
         driver == "hns3" || driver == "ice";
}

void read_addresses(const fs::path& port, HostPortFacts& facts) {
  facts.interfaces.clear();
  facts.address.clear();
  for (const auto& [ip, interface, index] : counters::addresses_of(port)) {
    if (line_in(port / "gid_attrs/types" / std::to_string(index)) != "RoCE v2") continue;
    facts.interfaces[ip] = interface;
    const auto is_v4 = [](const std::string& it) { return it.find('.') != std::string::npos; };
    if (facts.address.empty() || (is_v4(ip) && !is_v4(facts.address))) facts.address = ip;
  }
}

}  // namespace

void HostPorts::scan() {
  std::map<std::string, Known> ports;
  for (const fs::path& device : entries_in(root_)) {
    for (const fs::path& port : entries_in(device / "ports")) {
      std::string name = device.filename();
      if (port.filename() != "1") name += ":" + port.filename().string();
      Known& known = ports[name] = std::move(ports_[name]);
      known.facts.follows_flow_label = follows_flow_label(device);
      read_addresses(port, known.facts);
      known.facts.is_on_bond = std::ranges::any_of(known.facts.interfaces, [&](const auto& it) {
        return verbs::is_on_bond(name, it.second);
      });
      std::error_code error;
      for (const char* counter : kRnrCounters) {
        if (fs::exists(port / "hw_counters" / counter, error))
          known.rnr_path = port / "hw_counters" / counter;
      }
    }
  }
  ports_ = std::move(ports);
}

void HostPorts::refresh(double now) {
  if (!scanned_at_ || now - *scanned_at_ >= kSurveySeconds) {
    scanned_at_ = now;
    scan();
  }
  for (auto& [name, port] : ports_) {
    std::optional<uint64_t> naks;
    if (uint64_t count = 0; std::ifstream(port.rnr_path) >> count) naks = count;
    std::map<double, uint64_t>& rises = port.facts.rnr_rises;
    if (naks && *naks > port.facts.rnr_naks.value_or(*naks))
      rises[now] += *naks - port.facts.rnr_naks.value_or(0);
    if (rises.size() > kRisesKept) rises.erase(rises.begin());
    port.facts.rnr_naks = naks;
  }
}

const HostPortFacts* HostPorts::find(const std::string& name) const {
  const auto port = ports_.find(name);
  return port != ports_.end() ? &port->second.facts : nullptr;
}

}  // namespace graylink::service
