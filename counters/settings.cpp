#include "counters/settings.hpp"

#include <filesystem>

#include <fmt/format.h>
#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "base/netlink.hpp"
#include "core/records/drift_record.hpp"
#include "core/records/record_json.hpp"
#include "core/util/text.hpp"
#include "counters/host_side.hpp"
#include "counters/increments.hpp"
#include "counters/inventory.hpp"
#include "counters/pods.hpp"
#include "counters/sysfs.hpp"

namespace graylink::counters {
namespace {

constexpr unsigned kPriorities = 8;

// "3,4", or "off".
std::string priorities_in(unsigned mask) {
  std::vector<unsigned> on;
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    if ((mask >> priority & 1) != 0) on.push_back(priority);
  }
  return on.empty() ? "off" : fmt::format("{}", fmt::join(on, ","));
}

// What `dcb pfc show` asks. Its header has the same shape as generic netlink's.
std::string read_pfc(const std::string& interface) {
  auto request = netlink::Request::generic(RTM_GETDCB, AF_UNSPEC, DCB_CMD_IEEE_GET);
  std::optional<ieee_pfc> pfc;
  const int code = netlink::Socket(NETLINK_ROUTE)
                       .ask(request.put_text(DCB_ATTR_IFNAME, interface), [&](const auto& reply) {
                         pfc =
                             reply.nest(DCB_ATTR_IEEE).template number<ieee_pfc>(DCB_ATTR_IEEE_PFC);
                       });
  return code == 0 && pfc ? priorities_in(pfc->pfc_en) : "";
}

// Only NVIDIA's own build of mlx5 shows this.
std::string read_ecn(const std::string& directory) {
  unsigned mask = 0;
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    const std::string enabled = read_attribute(fmt::format("{}/enable/{}", directory, priority));
    if (enabled.empty()) return "";
    mask |= (enabled == "0" ? 0U : 1U) << priority;
  }
  return priorities_in(mask);
}

// A driver that came with the kernel has no version but the kernel's.
std::string read_driver(const std::string& sysfs, const std::string& device) {
  std::error_code ignored;
  const std::string name = std::filesystem::read_symlink(device + "/driver", ignored).filename();
  if (name.empty()) return "";
  std::string version = read_attribute(device + "/driver/module/version");
  if (version.empty()) version = read_attribute(sysfs + "/../proc/sys/kernel/osrelease");
  return version.empty() ? name : name + ' ' + version;
}

class SettingsReader final : public Reader {
 public:
  SettingsReader(std::string sysfs, PortIdentity port)
      : sysfs_(std::move(sysfs)), port_(std::move(port)) {}

  bool read(Reading& reading) override {
    const std::string device = sysfs_ + "/class/infiniband/" + port_.device;
    std::map<std::string, std::string>& values = reading.state.settings;
    values["firmware"] = read_attribute(device + "/fw_ver");
    values["driver"] = read_driver(sysfs_, device + "/device");
    values["kernel"] = read_attribute(sysfs_ + "/../proc/sys/kernel/osrelease");
    if (!port_.members.empty()) {
      const std::string& member = port_.members.front();
      const std::string net = sysfs_ + "/class/net/";
      values["mtu"] = read_attribute(net + port_.interface + "/mtu");
      values["ecn_notify"] = read_ecn(net + member + "/ecn/roce_np");
      values["ecn_react"] = read_ecn(net + member + "/ecn/roce_rp");
      if (is_live(sysfs_) && is_reachable(sysfs_, member)) values["pfc"] = read_pfc(member);
    }
    values.merge(read_host_side(sysfs_, device + "/device"));
    std::erase_if(values, [](const auto& entry) { return entry.second.empty(); });
    for (auto& [key, value] : values) value = value.substr(0, kMaxNameBytes);
    reading.state.pods = find_pods(sysfs_, port_);
    return true;
  }

 private:
  std::string sysfs_;
  PortIdentity port_;
};

drift::Settings settings_of(const PortTotals& port, const PortState& state,
                            const std::string& host) {
  const bool is_up = state.up.value_or(false);
  drift::Settings settings;
  settings.nic = nic_record(port.id, host).identity;
  settings.model = port.id.model;
  settings.values = state.settings;
  settings.has_no_address = is_up && port.id.link_layer == "Ethernet" && port.id.ip.empty();
  if (is_up && state.rate_gbps)
    settings.values["rate"] = fmt::format("{:g} Gb/s", *state.rate_gbps);
  if (is_up && state.pcie)
    settings.values["pcie"] = fmt::format("{:g} GT/s x{}", state.pcie->gts, state.pcie->width);
  settings.aliases = state.pods.addresses;
  for (const std::string& device : state.pods.devices)
    settings.aliases.push_back(NicIdentity{host, device}.default_name().substr(0, kMaxNameBytes));
  settings.aliases.resize(std::min(settings.aliases.size(), drift::Settings::kMaxAliases));
  return settings;
}

}  // namespace

std::unique_ptr<Reader> settings_reader(std::string sysfs, PortIdentity port) {
  return std::make_unique<SettingsReader>(std::move(sysfs), std::move(port));
}

std::vector<Record> SettingsWatcher::take(const Sweep& sweep) {
  if (sweep.at >= next_repeat_) {
    told_.clear();
    next_repeat_ = sweep.at + kRepeat;
  }
  std::vector<Record> records;
  for (const PortTotals& port : sweep.ports) {
    const bool is_read = std::ranges::any_of(port.readings, [](const Reading& reading) {
      return reading.source == Source::settings && reading.ok();
    });
    if (!is_read) continue;
    drift::Settings settings = settings_of(port, port.state(), host_);
    const std::string line = to_line(drift::record_of(settings));
    if (std::exchange(told_[port.id.name], line) == line) continue;
    settings.t = sweep.t;
    records.push_back(drift::record_of(std::move(settings)));
  }
  return records;
}

}  // namespace graylink::counters
