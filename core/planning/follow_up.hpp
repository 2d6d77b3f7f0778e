#pragma once

#include "core/planning/planner.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// A flow to probe faster than the plan does, for a few seconds.
struct FollowUp {
  PlannedFlow flow;
  double probes_per_second = 0;  // both sizes together; a probe is one packet from each end
  bool wants_trains = false;     // it is about a link's rate
};

// Whether plan_follow_ups() has anything to ask.
bool has_questions(const Verdict& verdict);

// Chooses the probes that would settle the verdict's doubts and separate its findings from their
// alternatives, and that test its `to_test`. `endpoints` are nodes of the verdict's fabric. A flow
// that is not yet in `plan` is a guess at a path: add it, trace it, and ask again. No NIC sends or
// answers more than `packets_per_second` of these.
std::vector<FollowUp> plan_follow_ups(const Verdict& verdict,
                                      std::span<const ProbeEndpoint> endpoints,
                                      std::span<const PlannedFlow> plan, const PathLookup& traced,
                                      double packets_per_second);

// Where nothing was probing, the links that no flow has crossed need a look too. This spreads the
// packets that the follow-ups leave of each NIC's `packets_per_second` over the whole plan.
std::vector<FollowUp> plan_sweep(size_t endpoints, std::span<const PlannedFlow> plan,
                                 std::span<const FollowUp> follow_ups, double packets_per_second);

}  // namespace graylink
