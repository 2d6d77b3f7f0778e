// A link sends at its full rate for as long as a queue stands at it, unless it is paused. So its
// capacity is at most what it carried, over that time. This shows a shaper whose bucket lets probes
// and trains through.
#include <algorithm>
#include <cmath>

#include "core/evidence/waits.hpp"
#include "core/findings/link_loads.hpp"
#include "core/findings/passes/passes.hpp"
#include "core/inference/standing_queues.hpp"

namespace graylink::passes {
namespace {

// A port that is paused holds a queue and sends nothing. Where pauses are not counted, any queue
// one hop further on may cause them.
bool may_be_held_up(LinkId link, inference::StandingQueues& queues, const Context& context) {
  const double part = kParams.counters.slightly_paused;
  // The probes of a NIC that is paused also wait on their way out, inside its switch.
  if (context.router().is_nic(context.router().head(link))) {
    const PortView* nic = context.ports.at_head(link);
    return nic == nullptr || !nic->recent.has(Count::pauses_sent) || !nic->counts_pauses() ||
           nic->is_pausing(part) || nic->is_paused(part);
  }
  const PortView* sender = context.ports.at_tail(link);
  if (sender != nullptr && sender->counts_pauses()) return sender->is_paused(part);
  const auto has_queue = [&](LinkId next) {
    return next != reverse(link) &&
           queues.most_at(next, link).value_or(0) >= kParams.shapers.min_standing;
  };
  return std::ranges::any_of(context.table().fabric->links_from(context.router().head(link)),
                             has_queue);
}

// Its probes are late for a reason that is already known.
bool is_accounted_for(const Candidate& shaper, const Candidates& candidates) {
  return std::ranges::any_of(candidates, [&](const Candidate& other) {
    const Finding& it = other.finding;
    if (it.cause == Cause::pause_storm) return true;
    if (other.family() != Family::slow || it.cause == Cause::congestion || !other.is_significant())
      return false;
    const auto is_shared = [&](uint32_t flow) {
      return std::ranges::binary_search(other.flows, flow);
    };
    return overlap(it, shaper.finding) || it.suspect.is_reverse_of(shaper.finding.suspect) ||
           2 * std::ranges::count_if(shaper.flows, is_shared) > std::ssize(shaper.flows);
  });
}

std::optional<Candidate> shaper_at(LinkId link, inference::StandingQueues& queues, LinkLoads& loads,
                                   const Context& context) {
  const double most = queues.most_at(link).value_or(0);
  if (most < kParams.shapers.min_standing) return std::nullopt;
  const std::optional<double> full_gbps = context.capacities().port_gbps(link);
  if (!full_gbps) return std::nullopt;
  const uint32_t any_flow = context.incidence.passages(link).front().flow;
  const double seconds = span_probed(context.whole(), any_flow).length() / double{kTicksPerSecond};
  const auto carried = loads.most_gbps(link, seconds, *full_gbps);
  if (!carried) return std::nullopt;

  // A link that is nearly as fast as it should be has no queue for longer than this.
  const double allowed = *carried / (kParams.shapers.max_rate_ratio * *full_gbps);
  if (most < allowed || may_be_held_up(link, queues, context)) return std::nullopt;
  std::optional<inference::StandingQueues::Estimate> queue = queues.at(link);
  if (!queue || queue->share < std::max(*carried / *full_gbps, kParams.shapers.min_standing))
    return std::nullopt;

  const double errors = (queue->share - *carried / *full_gbps) / queue->error;
  const double log_odds =
      context.incidence.log_prior(link) + kParams.capacity.log_prior_of_size + errors * errors / 2;
  const double posterior = 1 / (1 + std::exp(-log_odds));
  if (posterior < kParams.confidence.doubt) return std::nullopt;
  Candidate c = direct_candidate({Suspect::of_link(*context.table().fabric, link)}, Symptom::rate,
                                 Cause::reduced_rate, posterior,
                                 {fact::StandingQueue{queue->late_share, *carried}});
  c.finding.rate_gbps = *carried / queue->late_share;
  c.finding.expected_gbps = full_gbps;
  c.search = SearchId{.model = SearchId::Model::capacity};
  c.log_odds = log_odds;
  c.flows = std::move(queue->flows);
  c.tuples = c.flows.size();
  return c;
}

}  // namespace

void weigh_standing_queues(Candidates& candidates, const Context& context) {
  if (context.ports.all().empty()) return;
  LinkLoads loads(context.latest.evidence(), context.ports);
  inference::StandingQueues queues(context.whole(), context.incidence);
  for (const LinkId link : queues.screen()) {
    if (context.router().is_nic(context.router().tail(link))) continue;
    std::optional<Candidate> shaper = shaper_at(link, queues, loads, context);
    if (shaper && !is_accounted_for(*shaper, candidates)) candidates.push_back(std::move(*shaper));
  }
}

}  // namespace graylink::passes
