#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/evidence/evidence.hpp"
#include "core/evidence/flow_table.hpp"
#include "core/records/drift_record.hpp"

// Chooses the paths to fill with RDMA writes, and finds what holds the slow ones back.
namespace graylink::drift {

// One direction of a flow of probes. Writes with the same ports take the same links.
struct Leg {
  NodeId src = 0;
  NodeId dst = 0;
  std::optional<uint16_t> sport;
  std::optional<uint16_t> return_sport;
  Route route;
  Route back;  // of the acknowledgements
  bool is_usable = true;
};

// The legs of the probes that got through.
std::vector<Leg> legs_of(const Evidence& evidence, const FlowTable& table);

struct Haul {
  const Leg* leg = nullptr;
  double gbps = 0;
  double line_gbps = 0;  // the lowest rate that is known on its way, or 0
};

// Links that no fast haul has crossed, and that the same slow ones have.
struct Bottleneck {
  std::vector<LinkId> links;
  std::vector<const Haul*> hauls;
  double wanted_gbps = 0;
  bool is_expectation = false;  // and not what its siblings carry
};

// An expectation that most hauls miss singles out no link, and is passed over.
std::vector<Bottleneck> bottlenecks(std::span<const Haul> hauls, const EcmpGroups& groups,
                                    std::optional<double> expected_gbps);

// Whether a rate is as good as what was expected.
constexpr bool meets(double gbps, double expected_gbps) {
  return gbps >= 0.95 * expected_gbps;
}

// The legs to fill at once in the next round, which share no link; none when enough is known. They
// cross each link twice, and then a suspect again, so the rounds do not grow with the fabric.
std::vector<const Leg*> plan_round(std::span<const Leg> legs, std::span<const Haul> done,
                                   const EcmpGroups& groups, LinkId links,
                                   std::optional<double> expected_gbps);

}  // namespace graylink::drift
