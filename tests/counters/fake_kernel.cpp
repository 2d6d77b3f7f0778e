#include "tests/counters/fake_kernel.hpp"

#include <array>
#include <cstdarg>
#include <cstring>
#include <thread>

#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>
#include <linux/magic.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/netlink.hpp"

namespace graylink::fake {
namespace {

using netlink::Attributes;

constexpr uint16_t kEthtoolFamily = 77;

std::atomic<Kernel*> kernel;
thread_local std::vector<uint64_t> reply;
thread_local size_t reply_bytes;

int answer_ioctl(const ifreq& request) {
  Interface& interface = kernel.load()->interfaces.at(request.ifr_name);
  const auto count = static_cast<uint32_t>(interface.statistics.size());
  if (count == 0) return EOPNOTSUPP;
  auto* info = reinterpret_cast<ethtool_sset_info*>(request.ifr_data);
  auto* strings = reinterpret_cast<ethtool_gstrings*>(request.ifr_data);
  auto* values = reinterpret_cast<ethtool_stats*>(request.ifr_data);
  if (info->cmd == ETHTOOL_GSSET_INFO) {
    info->data[0] = count;
  } else if (info->cmd == ETHTOOL_GSTRINGS) {
    strings->len = count;
    for (size_t i = 0; i < count; ++i) {
      std::string name = interface.statistics[i].first;
      name.resize(ETH_GSTRING_LEN);  // one that fills its place has no terminator
      name.copy(reinterpret_cast<char*>(strings->data) + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
    }
  } else {
    ++kernel.load()->blocked;
    ++interface.requests;
    while (interface.blocks) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    values->n_stats = count;
    for (size_t i = 0; i < count; ++i) values->data[i] = interface.statistics[i].second;
    --kernel.load()->blocked;
  }
  return 0;
}

nlmsghdr* begin_message(uint16_t type) {
  nlmsghdr* message = mnl_nlmsg_put_header(reinterpret_cast<char*>(reply.data()) + reply_bytes);
  message->nlmsg_type = type;
  return message;
}

template <class Fill>
void put_message(uint16_t type, Fill fill) {
  nlmsghdr* message = begin_message(type);
  fill(message);
  reply_bytes += message->nlmsg_len;
}

template <class Fill>
void put_nest(nlmsghdr* message, uint16_t type, Fill fill) {
  nlattr* nest = mnl_attr_nest_start(message, type);
  fill();
  mnl_attr_nest_end(message, nest);
}

void put_statistics(nlmsghdr* message, const Statistics& statistics) {
  put_nest(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, [&] {
    for (const auto& statistic : statistics) {
      put_nest(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY, [&] {
        mnl_attr_put_strz(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME,
                          statistic.first.c_str());
        mnl_attr_put_u64(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, statistic.second);
      });
    }
  });
}

void put_bound_set(nlmsghdr* message) {
  put_nest(message, RDMA_NLDEV_ATTR_STAT_COUNTER, [&] {
    put_nest(message, RDMA_NLDEV_ATTR_STAT_COUNTER_ENTRY, [&] {
      mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_STAT_COUNTER_ID, 4);
      put_nest(message, RDMA_NLDEV_ATTR_RES_QP, [&] {
        put_nest(message, RDMA_NLDEV_ATTR_RES_QP_ENTRY,
                 [&] { mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_RES_LQPN, 178); });
      });
      put_statistics(message, kernel.load()->bound_to_qp_178);
    });
  });
}

int answer_rdma(uint16_t type, const Attributes& request) {
  uint32_t index = 0;
  for (const auto& device : kernel.load()->rdma) {
    const bool asked = request.number<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX) == ++index;
    put_message(type, [&](nlmsghdr* message) {
      if (RDMA_NL_GET_OP(type) == RDMA_NLDEV_CMD_GET) {
        mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_DEV_INDEX, index);
        mnl_attr_put_strz(message, RDMA_NLDEV_ATTR_DEV_NAME, device.first.c_str());
      } else if (asked && request.number<uint32_t>(RDMA_NLDEV_ATTR_STAT_RES)) {
        put_bound_set(message);
      } else if (asked) {
        put_statistics(message, device.second);
      }
    });
    if (RDMA_NL_GET_OP(type) != RDMA_NLDEV_CMD_GET && !asked) reply_bytes -= sizeof(nlmsghdr);
  }
  return request.number<uint32_t>(RDMA_NLDEV_ATTR_STAT_RES) ? kernel.load()->dump_error : 0;
}

int answer_dcb(std::span<const uint8_t> payload) {
  dcbmsg header{};
  std::memcpy(&header, payload.data(), sizeof(header));
  const std::string name = Attributes(payload.subspan(sizeof(header))).text(DCB_ATTR_IFNAME);
  if (header.cmd != DCB_CMD_IEEE_GET || name.empty()) return EINVAL;
  const std::optional<uint8_t> enabled = kernel.load()->interfaces.at(name).pfc;
  if (!enabled) return EOPNOTSUPP;
  put_message(RTM_GETDCB, [&](nlmsghdr* message) {
    std::memcpy(mnl_nlmsg_put_extra_header(message, sizeof(header)), &header, sizeof(header));
    mnl_attr_put_strz(message, DCB_ATTR_IFNAME, name.c_str());
    put_nest(message, DCB_ATTR_IEEE, [&] {
      const ieee_ets ets{.willing = 1, .ets_cap = 8};
      const ieee_pfc pfc{.pfc_cap = 8, .pfc_en = *enabled, .delay = 7};
      mnl_attr_put(message, DCB_ATTR_IEEE_ETS, sizeof(ets), &ets);
      mnl_attr_put(message, DCB_ATTR_IEEE_PFC, sizeof(pfc), &pfc);
    });
  });
  return 0;
}

int answer_module(const Interface& interface, const Attributes& request, nlmsghdr* message) {
  const uint32_t offset = request.number<uint32_t>(ETHTOOL_A_MODULE_EEPROM_OFFSET).value_or(0);
  const uint32_t length = request.number<uint32_t>(ETHTOOL_A_MODULE_EEPROM_LENGTH).value_or(0);
  const int page = request.number<uint8_t>(ETHTOOL_A_MODULE_EEPROM_PAGE).value_or(0);
  const auto memory = interface.module.find(
      {request.number<uint8_t>(ETHTOOL_A_MODULE_EEPROM_I2C_ADDRESS).value_or(0), page});
  if (interface.module_error != 0) return interface.module_error;
  // The kernel's own rules.
  if (length == 0 || (page != 0 && offset < 128) || offset / 128 != (offset + length - 1) / 128) {
    return EINVAL;
  }
  if (memory == interface.module.end()) return EIO;
  mnl_attr_put(message, ETHTOOL_A_MODULE_EEPROM_DATA, length, &memory->second.at(offset));
  return 0;
}

int answer_fec(const Interface& interface, const Attributes& request, nlmsghdr* message) {
  if (interface.fec_corrected.empty()) return EOPNOTSUPP;
  mnl_attr_put_u32(message, ETHTOOL_A_FEC_ACTIVE, ETHTOOL_LINK_MODE_FEC_RS_BIT);
  const auto flags = request.nest(ETHTOOL_A_FEC_HEADER).number<uint32_t>(ETHTOOL_A_HEADER_FLAGS);
  if ((flags.value_or(0) & ETHTOOL_FLAG_STATS) == 0) return 0;
  put_nest(message, ETHTOOL_A_FEC_STATS, [&] {
    mnl_attr_put(message, ETHTOOL_A_FEC_STAT_CORRECTED, 8 * interface.fec_corrected.size(),
                 interface.fec_corrected.data());
    mnl_attr_put(message, ETHTOOL_A_FEC_STAT_UNCORR, 8 * interface.fec_uncorrected.size(),
                 interface.fec_uncorrected.data());
    mnl_attr_put(message, ETHTOOL_A_FEC_STAT_CORR_BITS, 0, "");
  });
  return 0;
}

int answer_generic(uint16_t type, std::span<const uint8_t> payload) {
  const Attributes request(payload.subspan(sizeof(genlmsghdr)));
  int code = 0;
  put_message(type, [&](nlmsghdr* message) {
    mnl_nlmsg_put_extra_header(message, sizeof(genlmsghdr));
    if (type == GENL_ID_CTRL) {
      mnl_attr_put_u16(message, CTRL_ATTR_FAMILY_ID, kEthtoolFamily);
      return;
    }
    const Interface& interface = kernel.load()->interfaces.at(
        request.nest(ETHTOOL_A_FEC_HEADER).text(ETHTOOL_A_HEADER_DEV_NAME));
    code = payload[0] == ETHTOOL_MSG_FEC_GET ? answer_fec(interface, request, message)
                                             : answer_module(interface, request, message);
  });
  if (code != 0) reply_bytes = 0;
  return code;
}

int fail_with(int code) {
  errno = code;
  return code == 0 ? 0 : -1;
}

}  // namespace

Installed::Installed() {
  kernel = this;
}

Installed::~Installed() {
  for (auto& [name, interface] : interfaces) interface.blocks = false;
  while (blocked > 0) std::this_thread::yield();
  kernel = nullptr;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved
extern "C" {

int statfs(const char* path, struct statfs* status) noexcept {
  const auto result = static_cast<int>(syscall(SYS_statfs, path, status));
  if (kernel != nullptr) status->f_type = SYSFS_MAGIC;
  return result;
}

unsigned if_nametoindex(const char* name) noexcept {
  return kernel != nullptr && kernel.load()->interfaces.contains(name) ? 7 : 0;
}

int ioctl(int fd, unsigned long command, ...) noexcept {
  va_list arguments;
  va_start(arguments, command);
  auto* request = va_arg(arguments, ifreq*);
  va_end(arguments);
  if (command == SIOCETHTOOL) return fail_with(answer_ioctl(*request));
  return static_cast<int>(syscall(SYS_ioctl, fd, command, request));
}

ssize_t pread(int fd, void* buffer, size_t size, off_t offset) {
  if (Kernel* fake = kernel; fake != nullptr && !fake->refused_file.empty()) {
    std::array<char, 512> path{};
    if (readlink(("/proc/self/fd/" + std::to_string(fd)).c_str(), path.data(), path.size() - 1) >
            0 &&
        std::string_view(path.data()).ends_with(fake->refused_file)) {
      ++fake->refusals;
      return fail_with(EINVAL);
    }
  }
  return syscall(SYS_pread64, fd, buffer, size, offset);
}

mnl_socket* mnl_socket_open2(int /*bus*/, int /*flags*/) {
  return mnl_socket_open(NETLINK_ROUTE);  // nothing is sent on it
}

ssize_t mnl_socket_sendto(const mnl_socket* /*socket*/, const void* buffer, size_t size) {
  const auto* request = static_cast<const nlmsghdr*>(buffer);
  const std::span payload(static_cast<const uint8_t*>(mnl_nlmsg_get_payload(request)),
                          mnl_nlmsg_get_payload_len(request));
  reply.assign(4096, 0);
  reply_bytes = 0;
  const int code = request->nlmsg_type == RTM_GETDCB ? answer_dcb(payload)
                   : RDMA_NL_GET_CLIENT(request->nlmsg_type) == RDMA_NL_NLDEV
                       ? answer_rdma(request->nlmsg_type, Attributes(payload))
                       : answer_generic(request->nlmsg_type, payload);
  put_message(
      (request->nlmsg_flags & NLM_F_ACK) != 0 ? NLMSG_ERROR : NLMSG_DONE, [&](nlmsghdr* message) {
        static_cast<nlmsgerr*>(mnl_nlmsg_put_extra_header(message, sizeof(nlmsgerr)))->error =
            -code;
      });
  return static_cast<ssize_t>(size);
}

ssize_t mnl_socket_recvfrom(const mnl_socket* /*socket*/, void* buffer, size_t size) {
  std::memcpy(buffer, reply.data(), std::min(size, reply_bytes));
  return static_cast<ssize_t>(reply_bytes);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace graylink::fake
