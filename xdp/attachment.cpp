#include "xdp/attachment.hpp"

#include <array>
#include <fstream>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/bpf.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::xdp {
namespace {

namespace fs = std::filesystem;

std::optional<ifreq> ask(const std::string& name, unsigned long question) {
  ifreq request{};
  if (name.size() >= sizeof request.ifr_name) return std::nullopt;
  name.copy(request.ifr_name, name.size());
  const Fd any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ioctl(any.get(), question, &request) == 0 ? std::optional(request) : std::nullopt;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

// Whether one of the device's addresses is on the interface, as with a bond or a VLAN.
bool has_gid_on(const fs::path& device, const std::string& interface) {
  for (const fs::path& port : entries_of(device / "ports")) {
    for (const fs::path& gid : entries_of(port / "gid_attrs/ndevs")) {
      std::string name;
      if (std::ifstream(gid) >> name && name == interface) return true;
    }
  }
  return false;
}

Fd link_program(int program_fd, int index, uint32_t mode) {
  const bpf_link_create_opts options{.sz = sizeof options, .flags = mode};
  return Fd(bpf_link_create(program_fd, index, BPF_XDP, &options));
}

Fd make_promiscuous(int index) {
  Fd holder(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));  // protocol 0 receives nothing
  const packet_mreq request{.mr_ifindex = index, .mr_type = PACKET_MR_PROMISC};
  const int status =
      setsockopt(holder.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request);
  return status == 0 ? std::move(holder) : Fd();
}

}  // namespace

Interface Interface::named(const std::string& name) {
  const auto index = ask(name, SIOCGIFINDEX);
  const auto hardware = ask(name, SIOCGIFHWADDR);
  if (!index || !hardware) {
    throw Error("there is no interface {}; `ip link` lists them", quote(name));
  }
  const auto type = hardware->ifr_hwaddr.sa_family;
  if (type != ARPHRD_ETHER && type != ARPHRD_LOOPBACK) {
    throw Error("{} is not an Ethernet interface; name the one that the mirror is plugged into",
                quote(name));
  }
  return {name, index->ifr_ifindex};
}

bool Interface::exists() const {
  std::array<char, IF_NAMESIZE> current{};
  return if_indextoname(index, current.data()) != nullptr;
}

bool Interface::is_up() const {
  const auto state = ask(name, SIOCGIFFLAGS);
  return state && (state->ifr_flags & IFF_RUNNING) != 0;
}

std::optional<std::string> Interface::hardware_rdma_device(const fs::path& sysfs) const {
  const fs::path siblings = sysfs / "class/net" / name / "device/infiniband";
  std::vector<fs::path> devices = entries_of(siblings);
  for (const fs::path& device : entries_of(sysfs / "class/infiniband")) {
    if (has_gid_on(device, name)) devices.push_back(device);
  }
  for (const fs::path& device : devices) {
    // Soft-RoCE names the interface under it in this file.
    std::error_code unreadable;
    if (!fs::exists(device / "parent", unreadable)) return device.filename();
  }
  return std::nullopt;
}

Attachment::Attachment(const Interface& interface, int program_fd)
    : link_(link_program(program_fd, interface.index, XDP_FLAGS_DRV_MODE)) {
  if (!link_) {
    const int refusal = errno;
    log::debug("{} refuses native XDP: {}", interface.name,
               std::generic_category().message(refusal));
    is_native_ = false;
    link_ = link_program(program_fd, interface.index, XDP_FLAGS_SKB_MODE);
  }
  if (!link_) {
    const int code = errno;
    const std::string action = "attach to " + interface.name;
    if (code != EBUSY && code != EEXIST) bpf::fail(code, action, "CAP_NET_ADMIN");
    throw Error(
        "cannot {}: it already has an XDP program, which graylink will not replace; `ip link show "
        "{}` names it, and `tcpdump -i {} -w - | graylink flows -` works beside it",
        action, interface.name, interface.name);
  }
  promiscuity_ = make_promiscuous(interface.index);
}

}  // namespace graylink::xdp
