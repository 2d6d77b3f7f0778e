#include "verbs/tracer/kernel_view.hpp"

#include <filesystem>
#include <fstream>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "base/netlink.hpp"
#include "base/os_error.hpp"
#include "base/process.hpp"
#include "core/util/text.hpp"

namespace graylink::tracer {
namespace {

namespace fs = std::filesystem;
using netlink::Attributes;

constexpr uint32_t kMinorBits = 20;
constexpr uint8_t kPortActive = 4;

std::string first_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  try {
    std::getline(file, line);
  } catch (const std::ios_base::failure&) {
    line.clear();
  }
  return line;
}

uint64_t number_in(const std::string& text) {
  return std::strtoull(text.c_str(), nullptr, 10);
}

fs::path port_folder(const std::string& device, uint32_t port) {
  return fmt::format("/sys/class/infiniband/{}/ports/{}", device, port);
}

std::string gid_at(const std::string& device, uint32_t port, uint32_t index) {
  const auto gid =
      canonical_ip(first_line(port_folder(device, port) / "gids" / std::to_string(index)));
  return gid && *gid != "::" && *gid != "fe80::" ? *gid : "";
}

std::string address_of(const std::string& device) {
  constexpr uint32_t kFirstGids = 16;
  std::string ipv6;
  for (uint32_t index = 0; index < kFirstGids; ++index) {
    std::string gid = gid_at(device, 1, index);
    if (gid.find('.') != std::string::npos) return gid;
    if (ipv6.empty() && !gid.starts_with("fe80:")) ipv6 = gid;
  }
  return ipv6;
}

// A dump that fails leaves its socket in an unknown state, so each has its own.
bool dump_resources(rdma_nldev_command command, std::optional<uint32_t> device,
                    const std::function<void(const Attributes&)>& visit) {
  netlink::Request request(static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)),
                           netlink::Request::Scope::dump);
  if (device) request.put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, *device);
  try {
    return netlink::Socket(NETLINK_RDMA).ask(request, visit) == 0;
  } catch (const OsError&) {
    return false;
  }
}

// The kernel names the thread that made a resource.
class Owners {
 public:
  uint32_t process_of(uint32_t thread) {
    const auto [known, is_new] = processes_.try_emplace(thread, thread);
    if (is_new && thread != 0) known->second = process_of_thread(thread);
    return known->second;
  }

 private:
  std::map<uint32_t, uint32_t> processes_;
};

struct Listing {
  rdma_nldev_command command;
  rdma_nldev_attr table;
  rdma_nldev_attr entry;
  rdma_nldev_attr key;
  std::map<uint32_t, Resource> DeviceView::* into;
};

#define LISTING(kind, key, into)                                                         \
  Listing {                                                                              \
    RDMA_NLDEV_CMD_RES_##kind##_GET, RDMA_NLDEV_ATTR_RES_##kind,                         \
        RDMA_NLDEV_ATTR_RES_##kind##_ENTRY, RDMA_NLDEV_ATTR_RES_##key, &DeviceView::into \
  }
constexpr std::array kListings{LISTING(QP, LQPN, qps), LISTING(MR, LKEY, mrs),
                               LISTING(CQ, CQN, cqs), LISTING(PD, PDN, pds)};
#undef LISTING

void add_resource(const Attributes& entry, const Listing& listing, Owners& owners,
                  DeviceView& device) {
  if (!entry.bytes(RDMA_NLDEV_ATTR_RES_KERN_NAME).empty()) return;
  const auto word = [&](rdma_nldev_attr it) { return entry.number<uint32_t>(it).value_or(0); };
  const auto key = entry.number<uint32_t>(listing.key);
  device.shows_keys = device.shows_keys && key.has_value();
  (device.*listing.into)[key.value_or(word(RDMA_NLDEV_ATTR_RES_MRN))] = {
      .pid = owners.process_of(word(RDMA_NLDEV_ATTR_RES_PID)),
      .pd = word(RDMA_NLDEV_ATTR_RES_PDN),
      .context = word(RDMA_NLDEV_ATTR_RES_CTXN),
      .state = entry.number<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE).value_or(0),
      .port = word(RDMA_NLDEV_ATTR_PORT_INDEX),
      .size = word(RDMA_NLDEV_ATTR_RES_CQE),
      .users = entry.number<uint64_t>(RDMA_NLDEV_ATTR_RES_USECNT).value_or(0)};
}

// The first of these counters that the driver has: mlx5's name, then Soft-RoCE's.
uint64_t counter(const fs::path& port, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::string value = first_line(port / "hw_counters" / name);
    if (!value.empty()) return number_in(value);
  }
  return 0;
}

void read_ports(const std::set<GidSlot>& slots, DeviceView& device) {
  device.is_whole &=
      dump_resources(RDMA_NLDEV_CMD_PORT_GET, device.index, [&](const Attributes& port) {
        const uint32_t number = port.number<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(0);
        device.ports[number] = {
            .is_active = port.number<uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE).value_or(kPortActive) >=
                         kPortActive,
            .lid = port.number<uint32_t>(RDMA_NLDEV_ATTR_LID).value_or(0),
            .lmc = port.number<uint8_t>(RDMA_NLDEV_ATTR_LMC).value_or(0)};
      });
  for (auto& [number, port] : device.ports) {
    const fs::path folder = port_folder(device.name, number);
    port.failures = {
        .timeouts = counter(folder, {"req_transport_retries_exceeded", "retry_exceeded_err"}),
        .refusals = counter(folder, {"req_rnr_retries_exceeded", "retry_rnr_exceeded_err"})};
  }
  for (const auto& [node, port, index] : slots) {
    if (node == device.node && device.ports.contains(port))
      device.ports[port].gids[index] = gid_at(device.name, port, index);
  }
}

std::map<std::string, uint32_t> nodes_by_device() {
  std::map<std::string, uint32_t> nodes;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator("/sys/class/infiniband_verbs", error)) {
    const std::string numbers = first_line(entry.path() / "dev");
    const size_t colon = numbers.find(':');
    if (colon == std::string::npos) continue;
    nodes[first_line(entry.path() / "ibdev")] = static_cast<uint32_t>(
        number_in(numbers) << kMinorBits | number_in(numbers.substr(colon + 1)));
  }
  return nodes;
}

}  // namespace

std::optional<KernelView> list_devices() {
  KernelView view;
  // Opening the socket would load ib_core.
  if (!fs::exists("/sys/class/infiniband_verbs")) return view;
  const bool is_listed =
      dump_resources(RDMA_NLDEV_CMD_GET, std::nullopt, [&](const Attributes& device) {
        view.push_back({.index = device.number<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX).value_or(0),
                        .name = device.text(RDMA_NLDEV_ATTR_DEV_NAME),
                        .firmware = device.text(RDMA_NLDEV_ATTR_FW_VERSION)});
      });
  std::map<std::string, uint32_t> nodes = nodes_by_device();
  for (DeviceView& device : view) device.node = nodes[device.name];
  return is_listed ? std::optional(view) : std::nullopt;
}

std::optional<KernelView> read_kernel_view(const std::set<GidSlot>& slots) {
  std::optional<KernelView> view = list_devices();
  if (!view) return view;
  Owners owners;
  for (DeviceView& device : *view) {
    read_ports(slots, device);  // first, so that its counters are from before a QP fails
    for (const Listing& listing : kListings) {
      device.is_whole &=
          dump_resources(listing.command, device.index, [&](const Attributes& reply) {
            for (const Attributes& entry : reply.nest(listing.table).nests(listing.entry))
              add_resource(entry, listing, owners, device);
          });
    }
    device.address = address_of(device.name);
  }
  return view;
}

std::string device_at(uint32_t node) {
  return first_line(
      fmt::format("/sys/dev/char/{}:{}/ibdev", node >> kMinorBits, node % (1U << kMinorBits)));
}

}  // namespace graylink::tracer
