#include "verbs/ports.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <span>

#include <arpa/inet.h>
#include <endian.h>
#include <fnmatch.h>
#include <net/if.h>
#include <poll.h>

#include "base/os_error.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "verbs/functions.hpp"
#include "verbs/handles.hpp"
#include "verbs/partition.hpp"

namespace graylink::verbs {
namespace {

constexpr uint32_t kSoftRoceVendor = 0xFFFFFF;
constexpr uint32_t kMellanoxVendor = 0x02C9;
constexpr uint32_t kHuaweiVendor = 0x19E5;
constexpr uint32_t kAmazonVendor = 0x1D0F;

Steering steering_of(const ibv_device_attr& device) {
  if (device.vendor_id == kSoftRoceVendor) return Steering::source_qp;
  const uint32_t part = device.vendor_part_id;
  const bool mlx4 = part <= 0x1010 || (part >= 0x6000 && part < 0x7000);
  const bool folds_label =
      (device.vendor_id == kMellanoxVendor && !mlx4) || device.vendor_id == kHuaweiVendor;
  return folds_label ? Steering::flow_label : Steering::opaque;
}

std::string ip_of(const ibv_gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return name_key(inet_ntop(AF_INET6, gid.raw, text.data(), text.size()));
}

bool is_link_local(const std::string& ip) {
  return ip.starts_with("fe80:") || ip.starts_with("169.254.");
}

// Ranks a GID as a source address for probes; 0 if it cannot be used.
int preference(const ibv_gid_entry& entry, const PortChoice& choice) {
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return 0;
  if (choice.gid_index) return entry.gid_index == *choice.gid_index ? 1 : 0;
  const std::string ip = ip_of(entry.gid);
  const bool ipv4 = ip.find(':') == std::string::npos;
  if (ipv4 && choice.ipv6) return 0;
  // A link-local address is not routed, so its probes would be lost on a healthy fabric.
  if (is_link_local(ip)) return 0;
  if (entry.ndev_ifindex != 0 && !is_own_address(ip)) return 0;
  if (choice.nccl.number("NCCL_IB_GID_INDEX", UINT8_MAX) == entry.gid_index) return 4;
  if (choice.nccl.prefers_address(ip)) return 3;
  return ipv4 ? 2 : 1;
}

void choose_gid(PortInfo& port, int table_length, const PortChoice& choice) {
  ibv_gid_entry best{};
  for (int index = 0; index < table_length; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(port.context.get(), port.number, index, &entry, 0) != 0) continue;
    if (preference(entry, choice) > preference(best, choice)) best = entry;
  }
  if (preference(best, choice) == 0) {
    port.problem =
        choice.gid_index
            ? fmt::format("GID {} is not a RoCE v2 address; leave out --gid-index",
                          *choice.gid_index)
            : fmt::format(
                  "it has no RoCE v2 GID that can be routed; give its interface an {} address",
                  choice.ipv6 ? "IPv6" : "IP");
    return;
  }
  port.gid_index = best.gid_index;
  port.ip = ip_of(best.gid);
  port.network = port.ip.find(':') == std::string::npos ? Network::ipv4 : Network::ipv6;
  std::array<char, IF_NAMESIZE> name{};
  if (if_indextoname(best.ndev_ifindex, name.data()) != nullptr) port.interface = name.data();
}

void inspect(PortInfo& port, const ibv_device_attr_ex& device, const PortChoice& choice) {
  ibv_port_attr attributes{};
  if (const int code = ibv_query_port(port.context.get(), port.number, &attributes); code != 0) {
    port.problem = OsError(code, "query the port", "read the kernel's log").what();
    return;
  }
  if (device.orig_attr.vendor_id == kAmazonVendor) {
    port.problem = "EFA is not probed; only its counters are read";
    return;
  }
  if (port.context->device->transport_type != IBV_TRANSPORT_IB) {
    port.problem = "it is neither InfiniBand nor RoCE; choose another device";
    return;
  }
  if (attributes.state != IBV_PORT_ACTIVE) {
    port.problem = attributes.state == IBV_PORT_DOWN
                       ? "the port is down; check its cable and bring its interface up"
                       : "the port is not active; check that a subnet manager is running";
    return;
  }
  port.mtu = 128U << attributes.active_mtu;
  if (device.hca_core_clock != 0 && device.completion_timestamp_mask != 0) {
    port.clock = {.khz = device.hca_core_clock, .mask = device.completion_timestamp_mask};
  }
  if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET) {
    port.steering = steering_of(device.orig_attr);
    port.guid = fmt::format("{:016x}", be64toh(device.orig_attr.node_guid));
    choose_gid(port, attributes.gid_tbl_len, choice);
    if (port.steering == Steering::flow_label && is_on_bond(port.name, port.interface))
      port.steering = Steering::bond;
    return;
  }
  port.network = Network::infiniband;
  port.steering = Steering::none;
  port.lid = attributes.lid;
  if (ibv_gid_entry first{}; ibv_query_gid_ex(port.context.get(), port.number, 0, &first, 0) == 0) {
    port.guid = fmt::format("{:016x}", be64toh(first.gid.global.interface_id));
    // Virtual functions that share a LID are told apart by GID.
    if ((attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) port.ip = ip_of(first.gid);
  }
  const auto partition = partition_index(port, choice.nccl.number("NCCL_IB_PKEY", UINT16_MAX));
  port.partition = partition.value_or(0);
  if (!partition) {
    port.problem =
        "it is a full member of no partition, so others like it cannot hear it; give it one in the "
        "subnet manager";
  }
}

// The kernel takes this file away first when it removes a device.
bool is_in_sysfs(ibv_device* device) {
  std::string name;
  std::ifstream(std::string(device->dev_path) + "/ibdev") >> name;
  return name == ibv_get_device_name(device);
}

enum class PortEvents { none, some, partitions, fatal };

PortEvents read_events(ibv_context* context) {
  PortEvents news = PortEvents::none;
  for (pollfd events{.fd = context->async_fd, .events = POLLIN}; poll(&events, 1, 0) > 0;) {
    ibv_async_event event{};
    if (ibv_get_async_event(context, &event) != 0) return PortEvents::fatal;
    const ibv_event_type type = event.event_type;
    ibv_ack_async_event(&event);
    if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR) return PortEvents::fatal;
    news =
        std::max(news, type == IBV_EVENT_PKEY_CHANGE ? PortEvents::partitions : PortEvents::some);
  }
  return news;
}

std::string change_in(const PortInfo& port, PortEvents news) {
  ibv_context* context = port.context.get();
  if (port.in_sysfs && !is_in_sysfs(context->device)) return "the device is being removed";
  if (port.in_sysfs && is_for_a_pod(context->device->ibdev_path))
    return "it is being given to a pod";
  if (news == PortEvents::fatal) return "the device has failed or was reset";
  if (news == PortEvents::partitions) return "its partitions have changed";
  // Querying a port can be a firmware command, so it is done only after an event.
  if (ibv_port_attr now{}; news == PortEvents::some) {
    if (ibv_query_port(context, port.number, &now) != 0 || now.state != IBV_PORT_ACTIVE) {
      return "the port is down";
    }
    if (128U << now.active_mtu != port.mtu) return "its MTU has changed";
    if (port.network == Network::infiniband && now.lid != port.lid) return "its LID has changed";
  }
  const auto type = port.network == Network::infiniband ? IBV_GID_TYPE_IB : IBV_GID_TYPE_ROCE_V2;
  if (ibv_gid_entry entry{};
      !port.ip.empty() && (ibv_query_gid_ex(context, port.number, port.gid_index, &entry, 0) != 0 ||
                           entry.gid_type != type || ip_of(entry.gid) != port.ip)) {
    return "its address has changed";
  }
  return "";
}

// Adds the ports of a device that `choice` names, and removes those names from `unmatched`.
void add_ports(ibv_device* device, const PortChoice& choice, std::set<std::string>& unmatched,
               std::vector<PortInfo>& ports) {
  const std::string name = ibv_get_device_name(device);
  const auto names_device = [&](const std::string& wanted) {
    return wanted.substr(0, wanted.find(':')) == name;
  };
  if (!choice.devices.empty() && std::ranges::none_of(choice.devices, names_device)) return;
  if (choice.excludes(name)) {
    std::erase_if(unmatched, names_device);
    return;
  }

  if (is_for_a_pod(device->ibdev_path)) {
    if (!choice.devices.empty()) {
      ports.push_back({.name = name,
                       .problem = "it is a virtual function that a pod has, or that is down; "
                                  "choose its physical port"});
    }
    std::erase_if(unmatched, names_device);
    return;
  }

  const std::shared_ptr<ibv_context> context = Owned<ibv_context>(ibv_open_device(device));
  ibv_device_attr_ex attributes{};
  const int code = context ? ibv_query_device_ex(context.get(), nullptr, &attributes) : errno;
  if (!context || code != 0) {
    const OsError error(code, "open it", "give this user access to /dev/infiniband/uverbs*");
    ports.push_back({.name = name, .problem = error.what()});
    std::erase_if(unmatched, names_device);
    return;
  }
  const unsigned count = attributes.orig_attr.phys_port_cnt;
  for (unsigned number = 1; number <= count; ++number) {
    const std::string full_name = fmt::format("{}:{}", name, number);
    const auto names_port = [&](const std::string& wanted) {
      return wanted == name || wanted == full_name;
    };
    if (!choice.devices.empty() && std::ranges::none_of(choice.devices, names_port)) continue;
    std::erase_if(unmatched, names_port);
    if (choice.excludes(full_name) ||
        (choice.devices.empty() && !choice.nccl.uses_port(name, number)))
      continue;
    ports.push_back({.context = context,
                     .name = count > 1 ? full_name : name,
                     .number = static_cast<uint8_t>(number),
                     .in_sysfs = is_in_sysfs(device)});
    inspect(ports.back(), attributes, choice);
  }
}

}  // namespace

bool PortChoice::excludes(const std::string& name) const {
  return std::ranges::any_of(excluded, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::vector<std::string> look_for_changes(std::span<const PortInfo* const> ports) {
  std::map<ibv_context*, PortEvents> news;  // the ports of a device share its events
  std::vector<std::string> changes;
  for (const PortInfo* port : ports) {
    const auto [entry, is_new] = news.try_emplace(port->context.get());
    if (is_new) entry->second = read_events(entry->first);
    changes.push_back(change_in(*port, entry->second));
  }
  return changes;
}

std::vector<PortInfo> find_ports(const PortChoice& choice) {
  int count = 0;
  const Owned<ibv_device*> list(ibv_get_device_list(&count));
  std::set<std::string> unmatched(choice.devices.begin(), choice.devices.end());
  std::vector<std::string> names;
  std::vector<PortInfo> ports;
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) {
    names.emplace_back(ibv_get_device_name(device));
    add_ports(device, choice, unmatched, ports);
  }
  if (!unmatched.empty()) {
    std::ranges::sort(names, natural_less);
    throw Error("there is no RDMA port {}; {}", quote(*unmatched.begin()),
                names.empty() ? explain_no_devices() : "this host has " + list_some(names, 16));
  }
  std::ranges::sort(ports, natural_less, &PortInfo::name);
  return ports;
}

std::string explain_no_ports(const PortChoice& choice) {
  if (!choice.excluded.empty()) return "no RDMA port is left by --device.exclude";
  const std::string source = choice.nccl.source_of("NCCL_IB_HCA");
  if (source.empty() || find_ports({}).empty()) return explain_no_devices();
  return fmt::format("no RDMA port is left by NCCL_IB_HCA in {}; name one with --device", source);
}

std::string explain_no_devices() {
  std::error_code ignored;
  if (std::filesystem::is_empty("/sys/class/infiniband", ignored) || ignored) {
    return "this host has no RDMA device; load its NIC's RDMA driver, or try graylink without "
           "hardware by running scripts/demo.sh";
  }
  return "the kernel has RDMA devices that libibverbs cannot use; load ib_uverbs, install "
         "ibverbs-providers, and in a container pass /dev/infiniband in";
}

}  // namespace graylink::verbs
