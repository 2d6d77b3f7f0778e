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

// Whether each flow's ends have some path through a place, there or back.
bool may_all_cross(const FlowTable& table, std::span<const uint32_t> flows, const Suspect& place) {
  return std::ranges::all_of(flows, [&](uint32_t id) {
    const Flow& flow = table.flows[id];
    return may_cross(*table.router, flow.src, flow.dst, place) ||
           may_cross(*table.router, flow.dst, flow.src, place);
  });
}

}  // namespace

void drop_stale_paths(Candidates& candidates, const Context& context) {
  drop_if(candidates, [&](const Candidate& c, const Candidate& dead) {
    return c.pattern == Pattern::black_hole && dead.pattern != Pattern::black_hole &&
           dead.finding.loss_rate >= c.tuple_loss / 2 &&
           dead.finding.suspect.kind != Suspect::Kind::host &&
           may_all_cross(context.table(), c.flows, dead.finding.suspect);
  });
}

// Only a kernel that sends RoCE itself, as Soft-RoCE does, caches a path MTU. It takes one "packet
// too big" for every path to that peer, so any link between the two may seem to drop large packets
// too, in that direction only.
void drop_cached_mtu(Candidates& candidates, const Context& context) {
  drop_if(candidates, [&](const Candidate& c, const Candidate& cable) {
    const auto is_sent_by_kernel = [&](uint32_t id) {
      return context.whole()[id][kSmall].software_clock;
    };
    return c.pattern == Pattern::large_packet_loss && c.is_link() &&
           c.finding.direction_is_known() && cable.finding.cause == Cause::small_mtu &&
           !cable.finding.direction_is_known() &&
           may_all_cross(context.table(), c.flows, cable.finding.suspect) &&
           std::ranges::any_of(c.flows, is_sent_by_kernel);
  });
}

}  // namespace graylink::passes
