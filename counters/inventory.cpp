#include "counters/inventory.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/util/text.hpp"
#include "counters/sysfs.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

// A GID table has holes, and most of it is unused.
constexpr int kLongestGidHole = 32;
constexpr size_t kMaxStackedInterfaces = 64;

// The last 64 bits of "fe80:0000:0000:0000:0011:7500:0000:0001", or of a GUID.
std::string guid_in(std::string text) {
  std::erase(text, ':');
  if (text.size() < 16 || text.find_first_not_of("0123456789abcdef") != std::string::npos)
    return "";
  text.erase(0, text.size() - 16);
  return text == std::string(16, '0') ? "" : text;
}

// Ranks addresses as the prober does: IPv4, then IPv6. A link-local address cannot identify a NIC.
int preference(const std::string& ip) {
  if (ip.empty() || ip == "::" || ip.starts_with("fe80:") || ip.starts_with("169.254.")) return 0;
  return ip.find(':') == std::string::npos ? 2 : 1;
}

// Calls visit(address) for each GID until it returns false.
template <class Visit>
void for_each_gid(const std::string& directory, Visit visit) {
  for (int index = 0, last_used = 0; index - last_used < kLongestGidHole; ++index) {
    const std::string interface =
        read_attribute(fmt::format("{}/gid_attrs/ndevs/{}", directory, index));
    if (interface.empty()) continue;
    last_used = index;
    const auto ip = canonical_ip(read_attribute(fmt::format("{}/gids/{}", directory, index)));
    if (!visit(Address{ip.value_or(""), interface, index})) return;
  }
}

void read_gids(const std::string& sysfs, const std::string& directory, PortIdentity& port) {
  for_each_gid(directory, [&](const Address& gid) {
    if (port.interface.empty()) port.interface = gid.interface;
    if (preference(gid.ip) > preference(port.ip) && !is_elsewhere(sysfs, gid.interface))
      port.ip = gid.ip;
    return preference(port.ip) < 2;
  });
}

// For a port that has no GID, as one that is down or speaks iWARP.
std::string interface_beside(const std::string& device, uint32_t number) {
  for (const auto& [name, inode] : list_directory(device + "/device/net")) {
    const auto index = whole_number(read_attribute(device + "/device/net/" + name + "/dev_port"));
    if (index.value_or(0) + 1 == number) return name;
  }
  return read_attribute(device + "/parent");  // Soft-RoCE's
}

// The interfaces at the bottom of a stack of VLANs and bonds.
std::vector<std::string> members_of(const std::string& sysfs, const std::string& interface) {
  constexpr std::string_view kLower = "lower_";
  const std::string net = sysfs + "/class/net/";
  std::vector<std::string> seen{interface};
  // A bond's RDMA device may name one member, and not the bond.
  if (access((net + interface + "/master/bonding").c_str(), F_OK) == 0) seen[0] += "/master";
  std::vector<std::string> members;
  for (size_t i = 0; i < std::min(seen.size(), kMaxStackedInterfaces); ++i) {
    bool lowest = true;
    for (const auto& [name, inode] : list_directory(net + seen[i])) {
      if (!name.starts_with(kLower)) continue;
      lowest = false;
      std::string lower = name.substr(kLower.size());
      if (std::ranges::find(seen, lower) == seen.end()) seen.push_back(std::move(lower));
    }
    if (lowest) members.push_back(i == 0 ? interface : seen[i]);
  }
  return members;
}

// The card's model and its role. Ports with the same string should run at the same rate.
std::string model_of(const std::string& device, const PortIdentity& port) {
  std::vector<std::string> words{read_attribute(device + "/hca_type"),
                                 read_attribute(device + "/board_id")};
  if (words[0] == words[1]) words.pop_back();
  std::erase(words, "");
  if (const std::string part = read_attribute(device + "/device/device");
      words.empty() && !part.empty()) {
    words.push_back(read_attribute(device + "/device/vendor") + ':' + part);
  }
  if (words.empty()) return "";
  if (!port.link_layer.empty()) words.push_back(port.link_layer);
  if (port.members.size() > 1) words.emplace_back("bond");
  if (port.virtual_function) words.emplace_back("VF");
  return fmt::format("{}", fmt::join(words, " ")).substr(0, kMaxNameBytes);
}

// Whether the members of a bond have an RDMA device each, as when the card does not offload it.
bool members_stand_alone(const std::string& sysfs, const std::vector<std::string>& members) {
  return std::ranges::all_of(members, [&](const std::string& member) {
    return !list_directory(sysfs + "/class/net/" + member + "/device/infiniband").empty();
  });
}

void inspect_ethernet(const std::string& sysfs, const std::string& device, PortIdentity& port) {
  read_gids(sysfs, fmt::format("{}/ports/{}", device, port.number), port);
  const std::string own = interface_beside(device, port.number);
  if (port.interface.empty()) port.interface = own;
  if (port.interface.empty()) return;
  port.members = members_of(sysfs, port.interface);
  if (std::ranges::find(port.members, own) != port.members.end() &&
      members_stand_alone(sysfs, port.members)) {
    port.members = {own};
  }
}

}  // namespace

std::vector<PortIdentity> inspect_device(const std::string& sysfs, const std::string& device) {
  const std::string path = sysfs + "/class/infiniband/" + device;
  const std::vector<DirectoryEntry> entries = list_directory(path + "/ports");
  std::vector<PortIdentity> ports;
  for (const auto& [name, inode] : entries) {
    const auto number = whole_number(name);
    if (!number || *number > UINT32_MAX) continue;
    const std::string directory = path + "/ports/" + name;
    PortIdentity port{.device = device,
                      .number = static_cast<uint32_t>(*number),
                      .name = entries.size() > 1 ? device + ':' + name : device,
                      .firmware = read_attribute(path + "/fw_ver"),
                      .link_layer = read_attribute(directory + "/link_layer"),
                      .virtual_function = access((path + "/device/physfn").c_str(), F_OK) == 0};
    if (port.link_layer == "Ethernet") {
      inspect_ethernet(sysfs, path, port);
    } else {
      port.guid = guid_in(read_attribute(directory + "/gids/0"));
    }
    if (port.guid.empty()) port.guid = guid_in(read_attribute(path + "/node_guid"));
    port.model = model_of(path, port);
    ports.push_back(std::move(port));
  }
  return ports;
}

std::vector<Address> addresses_of(const std::string& port) {
  std::vector<Address> addresses;
  for_each_gid(port, [&](const Address& gid) {
    if (preference(gid.ip) > 0) addresses.push_back(gid);
    return true;
  });
  return addresses;
}

// A copy of sysfs may have left the interfaces out.
bool is_elsewhere(const std::string& sysfs, const std::string& interface) {
  const std::string net = sysfs + "/class/net/";
  return access((net + interface).c_str(), F_OK) != 0 && access((net + "lo").c_str(), F_OK) == 0;
}

bool is_live(const std::string& sysfs) {
  struct statfs status{};
  return statfs(sysfs.c_str(), &status) == 0 && status.f_type == SYSFS_MAGIC;
}

bool is_reachable(const std::string& sysfs, const std::string& interface) {
  const auto index = whole_number(read_attribute(sysfs + "/class/net/" + interface + "/ifindex"));
  return index == if_nametoindex(interface.c_str());
}

}  // namespace graylink::counters
