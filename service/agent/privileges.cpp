#include "service/agent/privileges.hpp"

#include <array>

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "counters/pods.hpp"
#include "service/agent/sensors.hpp"
#include "service/agent/sensors/syscall_tracer.hpp"

namespace graylink::service {
namespace {

uint64_t needed_by(const AgentSettings& settings) {
  uint64_t needed = 0;
  const auto need = [&](bool is_on, auto... capabilities) {
    if (is_on) needed |= ((uint64_t{1} << capabilities) | ...);
  };
  need(settings.probes && settings.hub, CAP_IPC_LOCK);
  need(settings.counters, CAP_NET_ADMIN);  // to read a transceiver's light
  // To read the sysfs of a pod that has a virtual function.
  need(settings.counters && counters::has_virtual_functions(settings.sysfs), CAP_SYS_PTRACE);
  // Debian lets only the group adm run lldpctl, and root is not in it.
  need(settings.lldp && settings.hub && !find_lldpctl().empty(), CAP_DAC_OVERRIDE);
  need(!settings.mirrors.empty(), CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN, CAP_NET_RAW);
  need(settings.drops, CAP_BPF, CAP_PERFMON, CAP_SYSLOG);  // the last, to name kernel functions
  // A module's BTF opens only to CAP_SYS_ADMIN. The last two read a process's job from /proc.
  need(traces_syscalls(settings), CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN, CAP_NET_ADMIN,
       CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH);
  need(!settings.sites.empty(), CAP_DAC_READ_SEARCH);  // to read services' logs
  // Only the last lets a program find the types of a module, such as NFS.
  need(!settings.sites.empty() && settings.wan_hooks, CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN);
  need(settings.address.port != 0 && settings.address.port < 1024, CAP_NET_BIND_SERVICE);
  return needed;
}

}  // namespace

void drop_privileges(const AgentSettings& settings) {
  const uint64_t needed = needed_by(settings);
  // Root would get the rest back by running a program. This fails without CAP_SETPCAP, which a
  // user other than root does not need.
  for (int capability = 0; capability < 64; ++capability) {
    if ((needed >> capability & 1) == 0) prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  const bool known = syscall(SYS_capget, &header, sets.data()) == 0;
  for (size_t word = 0; word < sets.size(); ++word) {
    const uint32_t kept = sets.at(word).permitted & static_cast<uint32_t>(needed >> 32 * word);
    sets.at(word) = {.effective = kept, .permitted = kept};
  }
  if (!known || syscall(SYS_capset, &header, sets.data()) != 0) {
    log::warn("{}", OsError(errno, "drop privileges", "allow the capset system call").what());
  }
}

}  // namespace graylink::service
