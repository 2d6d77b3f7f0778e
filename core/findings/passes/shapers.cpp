// A link sends at its full rate for as long as a queue stands at it, unless it is paused. So its
// capacity is at most what it carried, over that time. This shows a shaper whose bucket lets probes
// and trains through.
#include <algorithm>

#include "core/findings/link_loads.hpp"
#include "core/findings/passes/passes.hpp"
#include "core/util/statistics.hpp"

namespace graylink::passes {
namespace {

// Where even the fastest round trip of a moment is late, all of them are.
std::optional<double> late_share(const Window& window, uint32_t flow) {
  double late = 0;
  double timed = 0;
  for (const size_t size : {kSmall, kLarge}) {
    const Tally& whole = window[flow][size];
    if (whole.software_clock) return std::nullopt;
    window.for_each_slice(flow, size, [&](TimeSpan span, const Tally& part) {
      if (span.end <= window.span().begin) return;
      late += part.is_slower_than(whole) ? part.timed : part.late;
      timed += part.timed;
    });
  }
  return timed < kParams.delay.min_samples_for_queue ? std::nullopt : std::optional(late / timed);
}

// The share of late round trips of each traced probe flow over these links, in order.
std::vector<double> late_shares(std::span<const LinkId> links, LinkId without, const Window& window,
                                const inference::Incidence& incidence) {
  std::vector<double> shares;
  for (const LinkId link : links) {
    for (const inference::Incidence::Passage passage : incidence.passages(link)) {
      const Flow& flow = window.table().flows[passage.flow];
      if (flow.is_probe() &&
          std::ranges::count(flow.forward, without) + std::ranges::count(flow.back, without) == 0) {
        if (const auto share = late_share(window, passage.flow)) shares.push_back(*share);
      }
    }
  }
  std::ranges::sort(shares);
  return shares;
}

// For how long the window holds the probes of a flow.
double seconds_probed(const Window& window, uint32_t flow) {
  Tick first = window.span().end;
  window.for_each_slice(flow, kSmall, [&](TimeSpan span, const Tally& /*tally*/) {
    first = std::min(first, span.begin);
  });
  return static_cast<double>(window.span().end - std::max(first, window.span().begin)) /
         kTicksPerSecond;
}

bool may_be_held_up(LinkId link, const Candidates& candidates, const Context& context) {
  const Router& router = context.router();
  const PortView* sender = context.ports.at_tail(link);
  const PortView* receiver = context.ports.at_head(link);
  const auto is_storm = [](const Candidate& it) { return it.finding.cause == Cause::pause_storm; };
  if (std::ranges::any_of(candidates, is_storm)) return true;
  if (sender != nullptr && sender->counts_pauses())
    return sender->is_paused(kParams.counters.slightly_paused);
  if (router.is_nic(router.head(link))) {
    return receiver == nullptr || !receiver->recent.has(Count::pauses_sent) ||
           receiver->is_pausing();
  }
  return std::ranges::any_of(candidates, [&](const Candidate& other) {
    const Suspect& at = other.finding.suspect;
    return other.family() == Family::slow && at.id != reverse(link) &&
           (at.is_fabric_link() ? router.tail(at.id) : at.id) == router.head(link);
  });
}

// The share of the time for which a queue stands at a link, at the least. Its flows are also late
// at other links, as those of its siblings at either end are.
double least_standing(LinkId link, std::span<const double> own, const Context& context) {
  const Router& router = context.router();
  double elsewhere = 0;
  for (const LinkId flip : {0U, 1U}) {
    const LinkId way = link ^ flip;
    std::vector<LinkId> siblings = context.capacities().siblings_at_tail(way);
    for (LinkId& sibling : siblings) sibling ^= flip;
    const std::vector<double> others =
        late_shares(siblings, link, context.whole(), context.incidence);
    if (!router.is_nic(router.tail(way)) && others.size() < kParams.capacity.min_flows) return 0;
    elsewhere = std::max(elsewhere, quantile(others, kParams.shapers.calm_quantile));
  }
  return quantile(own, kParams.shapers.calm_quantile) - elsewhere;
}

std::optional<Candidate> shaper_at(LinkId link, const Candidate& queue, LinkLoads& loads,
                                   const Context& context) {
  const Window& whole = context.whole();
  const std::vector<double> own = late_shares({&link, 1}, kNone, whole, context.incidence);
  if (own.size() < kParams.capacity.min_flows) return std::nullopt;
  const double standing = least_standing(link, own, context);
  if (standing < kParams.shapers.min_standing) return std::nullopt;

  const std::optional<double> expected_gbps = context.capacities().port_gbps(link);
  if (!expected_gbps) return std::nullopt;
  const auto carried =
      loads.most_gbps(link, seconds_probed(whole, queue.flows.front()), *expected_gbps);
  if (!carried || *carried / standing > kParams.shapers.max_rate_ratio * *expected_gbps)
    return std::nullopt;

  Candidate c = queue;
  const double likely_standing = std::max(standing, quantile(own, 0.5));
  c.finding.symptom = Symptom::rate;
  c.finding.cause = Cause::reduced_rate;
  c.finding.rate_gbps = *carried / likely_standing;
  c.finding.expected_gbps = expected_gbps;
  c.finding.added_delay_us.reset();
  c.facts = {fact::StandingQueue{likely_standing, *carried}};
  c.pattern = Pattern::unknown;
  c.serial = 0;
  return c;
}

}  // namespace

void weigh_standing_queues(Candidates& candidates, const Context& context) {
  LinkLoads loads(context.latest.evidence(), context.ports);
  Candidates shapers;
  for (const Candidate& c : candidates) {
    const Finding& finding = c.finding;
    const auto has_its_rate = [&](const Candidate& other) {
      return other.finding.cause == Cause::reduced_rate && other.is_significant() &&
             (overlap(other.finding, finding) ||
              other.finding.suspect.is_reverse_of(finding.suspect));
    };
    if (finding.cause != Cause::congestion || finding.symptom != Symptom::delay ||
        !c.is_significant() || c.flows.empty() || !finding.suspect.is_fabric_link() ||
        !finding.alternatives.empty() || std::ranges::any_of(candidates, has_its_rate))
      continue;
    const LinkId link = finding.suspect.id;
    if (context.ports.all().empty() || may_be_held_up(link, candidates, context)) continue;
    if (auto shaper = shaper_at(link, c, loads, context)) shapers.push_back(std::move(*shaper));
  }
  std::ranges::move(shapers, std::back_inserter(candidates));
}

}  // namespace graylink::passes
