#include "verbs/tracer/support.hpp"

#include <array>
#include <fstream>
#include <string>

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/util/error.hpp"

namespace graylink::tracer {
namespace {

// The initial namespaces have the same inode numbers on every host.
constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;
constexpr ino_t kFirstUserNamespace = 0xEFFFFFFD;

bool is_in(const char* link, ino_t first) {
  struct stat status{};
  return stat(link, &status) != 0 || status.st_ino == first;
}

bool may_trace() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  const auto has = [&](int it) { return (sets.at(it / 32).effective >> it % 32 & 1) != 0; };
  return is_in("/proc/self/ns/user", kFirstUserNamespace) &&
         (has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON)));
}

}  // namespace

bool has_rdma_support() {
  if (access("/sys/class/infiniband_verbs", F_OK) == 0) return true;
  utsname system{};
  uname(&system);
  std::ifstream modules(fmt::format("/lib/modules/{}/modules.dep", system.release));
  for (std::string line; std::getline(modules, line);) {
    if (line.find("/ib_uverbs.ko") != std::string::npos) return true;
  }
  return false;
}

void require_support() {
  std::string missing;
  const auto require = [&](bool is_there, const char* otherwise) {
    if (!is_there) missing += (missing.empty() ? "" : ". Also, ") + std::string(otherwise);
  };
  require(may_trace(),
          "this process lacks the privilege; run it as root, or grant CAP_BPF, CAP_PERFMON and "
          "CAP_SYS_ADMIN");
  require(
      has_rdma_support(),
      "this kernel has no RDMA support (the ib_uverbs module); install its RDMA modules, or use "
      "a kernel with CONFIG_INFINIBAND_USER_ACCESS");
  require(access("/sys/kernel/btf/vmlinux", F_OK) == 0,
          "this kernel has no BTF at /sys/kernel/btf/vmlinux; use one that was built with "
          "CONFIG_DEBUG_INFO_BTF");
  require(is_in("/proc/self/ns/pid", kFirstPidNamespace),
          "this process cannot see the host's others; run it in the host's PID namespace "
          "(hostPID: true)");
  if (!missing.empty()) throw Error("cannot trace RDMA calls: {}", missing);
}

Readiness check_readiness() {
  try {
    require_support();
    return {"syscalls", true, {"`graylink trace` can explain RDMA calls that fail or hang"}};
  } catch (const Error& error) {
    return {"syscalls", false, {error.what()}};
  }
}

}  // namespace graylink::tracer
