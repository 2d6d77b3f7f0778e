#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/records/record.hpp"

namespace graylink {

// A NIC that can probe. Each of its port slots sends from another UDP source port, and so by
// another ECMP choice.
struct ProbeEndpoint {
  NodeId node = 0;
  uint16_t port_slots = 1;
};

// A flow of probes between two endpoints, which are indexes into the list given to the planner.
struct PlannedFlow {
  uint32_t src = 0;
  uint32_t dst = 0;
  uint16_t port_slot = 0;    // of src
  uint16_t return_slot = 0;  // of dst

  auto operator<=>(const PlannedFlow&) const = default;
};

// The traced path from one endpoint to another on a port slot, or null. It need only last until the
// next call.
using PathLookup = std::function<const Path*(uint32_t src, uint32_t dst, uint16_t port_slot)>;

// Each link should be crossed by at least this many flows, with different links beside it.
constexpr double kFlowsPerLink = 10;
// Chance gives some links more and some fewer. One that traces show to have fewer than this gets
// more.
constexpr double kMinFlowsPerLink = 6;
constexpr size_t kMaxFlowsPerNic = 64;

// Returns the flows to add to `plan` so that every link that the endpoints can use is covered.
// Their number grows with the links, not with the pairs of NICs. An untraced flow counts towards
// each link by its chance of crossing it, so calling again once paths are traced fills the gaps
// that chance left. NICs that `fabric` does not connect get a fixed number of peers each.
// Endpoints may join between calls.
std::vector<PlannedFlow> plan_probes(const Topology& fabric,
                                     std::span<const ProbeEndpoint> endpoints,
                                     std::span<const PlannedFlow> plan, const PathLookup& traced);

}  // namespace graylink
