#include <algorithm>
#include <bit>

#include <absl/strings/numbers.h>

#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/topology/fabric.hpp"

namespace graylink::sources {
namespace {

// The RDMA MTU that an interface's allows: a power of two, with room for the headers.
uint32_t rdma_mtu(std::string_view interface_mtu) {
  constexpr uint32_t kHeaderBytes = 96;
  uint32_t bytes = 0;
  if (!absl::SimpleAtoi({interface_mtu.data(), interface_mtu.size()}, &bytes)) return 0;
  return bytes <= kHeaderBytes ? 0 : std::min(std::bit_floor(bytes - kHeaderBytes), 4096U);
}

}  // namespace

fact::OddSetting odd_setting(const DriftLog& log, const DriftLog::OddSetting& odd,
                             const Topology& fabric) {
  const drift::Settings& settings = log.nics()[odd.nic].settings;
  const auto node = find_nic(fabric, settings.nic);
  return {node ? fabric.node(*node).name : settings.nic.default_name(), settings.values.at(odd.key),
          odd};
}

bool is_small_mtu(const DriftLog& log, const DriftLog::OddSetting& odd, const Topology& fabric) {
  const drift::Settings& settings = log.nics()[odd.nic].settings;
  return odd.key == "mtu" && !settings.has_no_address &&
         rdma_mtu(settings.values.at(odd.key)) < rdma_mtu(odd.usual) &&
         find_nic(fabric, settings.nic);
}

void add_small_mtus(const DriftLog& log, const Topology& fabric, Candidates& found) {
  for (const DriftLog::OddSetting& odd : log.odd_settings()) {
    if (!is_small_mtu(log, odd, fabric)) continue;
    const NodeId nic = find_nic(fabric, log.nics()[odd.nic].settings.nic).value_or(0);
    found.push_back(direct_candidate(
        {Suspect::of_node(fabric, nic)}, Symptom::bandwidth, Cause::small_mtu,
        posterior_after(kParams.confidence.conclusive), {odd_setting(log, odd, fabric)}));
  }
}

}  // namespace graylink::sources
