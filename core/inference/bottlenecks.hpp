#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/evidence/evidence.hpp"
#include "core/evidence/flow_table.hpp"
#include "core/evidence/parameters.hpp"
#include "core/records/drift_record.hpp"

// Finds the links that hold back transfers at full rate.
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

struct TransferResult {
  const Leg* leg = nullptr;
  double gbps = 0;
  double line_gbps = 0;  // the lowest rate that is known on its way, or 0
};

// Links that no fast transfer has crossed, and that the same slow ones have.
struct Bottleneck {
  std::vector<LinkId> links;
  std::vector<const TransferResult*> results;
  double wanted_gbps = 0;
  bool is_expectation = false;  // and not what its siblings carry
};

// An expectation that most transfers miss singles out no link, and is passed over.
std::vector<Bottleneck> bottlenecks(std::span<const TransferResult> results,
                                    const EcmpGroups& groups, std::optional<double> expected_gbps);

// Whether a rate is as good as what was expected.
constexpr bool meets(double gbps, double expected_gbps) {
  return gbps >= kParams.jobs.expected_rate_ratio * expected_gbps;
}

// Calls visit(link, its group) for each link that a route may take.
template <class Visit>
void for_each_link(const Route& route, const EcmpGroups& groups, Visit visit) {
  for (const GroupId group : route) {
    for (const LinkId link : groups.links(group)) visit(link, group);
  }
}

}  // namespace graylink::drift
