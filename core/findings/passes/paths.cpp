#include <algorithm>

#include "core/findings/passes/passes.hpp"

namespace graylink::passes {
namespace {

bool may_cross(Router& router, NodeId src, NodeId dst, const Suspect& place) {
  const bool of_link = place.kind == Suspect::Kind::link;
  const NodeId first = of_link ? router.tail(place.id) : place.id;
  const NodeId last = of_link ? router.head(place.id) : place.id;
  return router.distance(first, src) + (of_link ? 1 : 0) + router.distance(last, dst) ==
         router.distance(src, dst);
}

}  // namespace

void drop_stale_paths(Candidates& candidates, const Context& context) {
  const FlowTable& table = context.table();
  drop_if(candidates, [&](const Candidate& c, const Candidate& dead) {
    if (c.pattern != Pattern::black_hole || dead.pattern == Pattern::black_hole ||
        dead.finding.loss_rate < c.tuple_loss / 2 ||
        dead.finding.suspect.kind == Suspect::Kind::host) {
      return false;
    }
    return std::ranges::all_of(c.flows, [&](uint32_t id) {
      const Flow& flow = table.flows[id];
      return may_cross(*table.router, flow.src, flow.dst, dead.finding.suspect) ||
             may_cross(*table.router, flow.dst, flow.src, dead.finding.suspect);
    });
  });
}

// Only a kernel that sends RoCE itself, as Soft-RoCE does, caches a path MTU. It takes one "packet
// too big" for every path to that peer, so the other links into the same switch seem to drop large
// packets too, in that direction only.
void drop_cached_mtu(Candidates& candidates, const Context& /*context*/) {
  drop_if(candidates, [](const Candidate& c, const Candidate& cable) {
    const Suspect& small = cable.finding.suspect;
    return c.finding.cause == Cause::small_mtu && cable.finding.cause == Cause::small_mtu &&
           c.is_link() && c.finding.direction_is_known() && !cable.finding.direction_is_known() &&
           (c.finding.suspect.to == small.to || c.finding.suspect.to == small.from);
  });
}

}  // namespace graylink::passes
