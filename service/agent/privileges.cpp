#include "service/agent/privileges.hpp"

#include <array>

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "service/agent/sensors/sensor.hpp"

namespace graylink::service {
namespace {

uint64_t needed_by(const AgentSettings& settings) {
  uint64_t needed = 0;
  const auto need = [&](int capability) { needed |= uint64_t{1} << capability; };
  if (settings.probes && settings.hub) need(CAP_IPC_LOCK);
  if (settings.traces && settings.hub) need(CAP_NET_RAW);  // under a strict rp_filter
  if (settings.address.port != 0 && settings.address.port < 1024) need(CAP_NET_BIND_SERVICE);
  for (const SensorKind* kind : enabled_sensors(settings)) {
    for (const int capability : kind->capabilities(settings)) need(capability);
  }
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
