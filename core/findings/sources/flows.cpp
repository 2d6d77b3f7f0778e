#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/evidence/waits.hpp"
#include "core/findings/queue_times.hpp"
#include "core/findings/round_trips.hpp"
#include "core/findings/sources/affected_flows.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/statistics.hpp"

namespace graylink::sources {
namespace {

using inference::FaultEstimate;
using inference::SuspectKind;
using Which = fact::Flows::Group;

Suspect suspect_of(const inference::Incidence& incidence, inference::SuspectId id,
                   double probability) {
  const FlowTable& table = incidence.table();
  const uint32_t index = incidence.index_of(id);
  Suspect suspect;
  switch (incidence.kind_of(id)) {
    case SuspectKind::link:
      suspect = Suspect::of_link(*table.fabric, index);
      break;
    case SuspectKind::agent:
    case SuspectKind::host:
      suspect = Suspect::of_host(table.hosts[index].name);
      break;
    default:
      suspect = Suspect::of_node(*table.fabric, index);
  }
  suspect.probability = probability;
  return suspect;
}

// Whether a host's own probes are lost at least half as often as the packets of these flows.
bool loses_its_own(const Window& window, uint32_t host, std::span<const uint32_t> flows) {
  const FlowTable& table = window.table();
  Tally own;
  Tally others;
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const bool is_own =
        flow.is_probe() && table.host_of[flow.src] == host && table.host_of[flow.dst] != host;
    if (!is_own && !std::ranges::binary_search(flows, id)) continue;
    for (const Tally& tally : window[id]) (is_own ? own : others).add(tally);
  }
  return own.lost > 0 && 2 * own.lost * others.sent >= others.lost * own.sent;
}

// A fault both ways on a cable looks like one of a switch, if the two carry the very same flows.
void add_twin_cables(const inference::Incidence& incidence, Candidate& c) {
  const FlowTable& table = incidence.table();
  const auto flows_over = [&](LinkId cable) {
    std::vector<uint32_t> flows;
    for (const LinkId link : {cable, reverse(cable)}) {
      for (const inference::Incidence::Passage it : incidence.passages(link))
        flows.push_back(it.flow);
    }
    std::ranges::sort(flows);
    flows.erase(std::ranges::unique(flows).begin(), flows.end());
    return flows;
  };
  Finding& finding = c.finding;
  std::vector<Suspect> twins;
  for (const GroupId link : table.flows[c.flows.front()].forward) {
    if (!table.router->groups().is_link(link) || flows_over(link) != c.flows) continue;
    for (const LinkId way : {link, reverse(link)}) {
      const Suspect twin = Suspect::of_link(*table.fabric, way);
      if (std::ranges::none_of(finding.alternatives, std::bind_front(is_same, twin)))
        twins.push_back(twin);
    }
  }
  if (twins.empty()) return;
  // Half of the probability is theirs.
  finding.suspect.probability /= 2;
  for (Suspect& other : finding.alternatives) other.probability /= 2;
  for (Suspect& twin : twins)
    twin.probability = finding.confidence / 2 / static_cast<double>(twins.size());
  std::ranges::move(twins, std::back_inserter(finding.alternatives));
}

Candidate candidate_of(const Window& window, const inference::Incidence& incidence,
                       const FaultEstimate& estimate, const AffectedFlows& seen, Symptom symptom) {
  const inference::Fault& fault = estimate.fault;
  // Without paths, the model also takes each flow to be hashed evenly over the shortest ones.
  const double model = seen.maybe.affected > seen.over.affected
                           ? kParams.confidence.model_without_paths
                           : kParams.confidence.model;
  Candidate c{
      .finding = {.suspect = suspect_of(incidence, fault.suspect, model * estimate.probability),
                  .symptom = symptom,
                  .confidence = model * estimate.confidence,
                  .large_packets = fault.shape.size_dependence > 0},
      .model_probability = model,
      .log_odds = fault.gain,
      .flows = seen.flows,
      .tuples = seen.tuples,
      .is_agent = incidence.kind_of(fault.suspect) == SuspectKind::agent};
  Finding& finding = c.finding;
  for (const auto& [suspect, probability] : estimate.alternatives) {
    Suspect other = suspect_of(incidence, suspect, model * probability);
    if (symptom == Symptom::loss && incidence.kind_of(suspect) == SuspectKind::agent) {
      // An agent that is away sends no probes, so it cannot lose them as well.
      if (loses_its_own(window, incidence.index_of(suspect), c.flows)) {
        finding.suspect.probability += other.probability;
        continue;
      }
      // Loss that came and went may be a restart.
      if (seen.course.began)
        finding.confidence = std::min(finding.confidence, kParams.confidence.finding / 2);
    }
    if (is_same(other, finding.suspect)) {  // a host and its agent
      finding.suspect.probability += other.probability;
    } else {
      finding.alternatives.push_back(std::move(other));
    }
  }
  if (seen.course.began) finding.began = window.timeline().seconds_at(*seen.course.began);
  if (seen.course.ended) finding.ended = window.timeline().seconds_at(*seen.course.ended);
  return c;
}

// `measure` adds what is particular to the model, and returns whether to keep the candidate.
template <class Analysis, class Measure>
Candidates candidates_of(const Window& window, const inference::Incidence& incidence,
                         const Analysis& analysis, Symptom symptom, Measure measure) {
  Candidates found;
  std::optional<ControlFlows> controls;
  for (const FaultEstimate& estimate : analysis.found.estimates) {
    if (estimate.confidence < kParams.confidence.doubt) continue;
    if (!controls) controls.emplace(analysis.model, analysis.found);
    const AffectedFlows seen(window, incidence, analysis.model, analysis.found, estimate.fault);
    Candidate c = candidate_of(window, incidence, estimate, seen, symptom);
    if (c.flows.empty() ||
        !measure(c, estimate.fault, seen, controls->against(estimate.fault.magnitude)))
      continue;
    if (c.finding.suspect.kind == Suspect::Kind::network_switch) add_twin_cables(incidence, c);
    if (c.finding.suspect.kind == Suspect::Kind::nic)
      c.facts.emplace_back(fact::Sign::self_probes_agree);
    found.push_back(std::move(c));
  }
  return found;
}

void measure_loss(Candidate& c, const inference::Fault& fault, const AffectedFlows& seen) {
  const Course& course = seen.course;
  const bool is_brief = course.began && course.ended &&
                        *course.ended - *course.began <= ticks_in(kParams.loss.max_single_flap_s);
  c.lost = seen.over.lost + seen.maybe.lost + seen.small.lost;
  c.flaps = course.outages > 1 || is_brief || !course.ended ? course.outages : 0;
  c.pattern = course.lost_in_outages > course.lost / 2 ? Pattern::outage : Pattern::random_loss;
  if (fault.shape.size_dependence == 1) c.pattern = Pattern::large_packet_loss;
  if (fault.shape.reach < 1) c.pattern = Pattern::black_hole;

  // The window that it was fitted in may be longer or shorter than the fault.
  const bool came_or_went = (course.began || course.ended || c.flaps > 0) && course.lost > 0;
  c.finding.loss_rate =
      came_or_went ? course.lost / course.sent : inference::LossModel::rate_of(fault.magnitude);
  if (c.pattern != Pattern::black_hole) return;
  // That is the loss of the 5-tuples that it drops, and the link carries others.
  const double share = seen.over.affected > 0 ? static_cast<double>(seen.over.affected) /
                                                    static_cast<double>(seen.over.flows)
                                              : fault.shape.reach;
  c.tuple_loss = *c.finding.loss_rate;
  c.finding.loss_rate = share * c.tuple_loss;
}

void add_loss_facts(Candidate& c, const inference::Fault& fault, const AffectedFlows& seen,
                    const Group& controls) {
  const auto add = [&](Which which, const Group& group, double if_any) {
    if (if_any > 0)
      c.facts.emplace_back(
          fact::Loss{{which, group.flows, group.affected}, group.sent, group.lost});
  };
  add(Which::over, seen.over, seen.over.lost);
  add(Which::maybe, seen.maybe, seen.maybe.lost);
  if (c.pattern == Pattern::black_hole) c.facts.emplace_back(fact::Sign::some_tuples_only);
  if (fault.shape.sprayed) c.facts.emplace_back(fact::Sign::sprayed_loss);
  if (c.flaps > 0) c.facts.emplace_back(fact::Outages{c.flaps});
  add(Which::small, seen.small, seen.small.sent);
  add(Which::opposite, seen.opposite, seen.opposite.sent);
  add(Which::control, controls, controls.sent);
}

void add_delay_facts(Candidate& c, const AffectedFlows& seen, const Group& controls,
                     const inference::DelayModel& model) {
  const auto add = [&](Which which, const Group& group) {
    // The flows over it may also meet other faults, or this one twice, and the fit allows for that.
    double us = c.finding.added_delay_us.value_or(0);
    if (which == Which::small) us = median(group.excesses);
    if (which == Which::control) us = model.typical_us().value_or(0);
    c.facts.emplace_back(fact::Delay{{which, group.flows, group.affected}, us});
  };
  if (seen.over.affected > 0) add(Which::over, seen.over);
  if (seen.maybe.affected > 0) add(Which::maybe, seen.maybe);
  if (seen.small.affected > 0 && c.finding.large_packets) add(Which::small, seen.small);
  if (seen.opposite.flows > 0) add(Which::opposite, seen.opposite);
  if (controls.flows > 0) add(Which::control, controls);
  if (c.is_queue()) c.facts.emplace_back(fact::Sign::delay_varies);
}

// Whether the flows agree on a delay, where that can be told. The shortest wait in a queue differs
// from flow to flow, by far more than NICs' stamps do.
std::optional<bool> flows_agree(const Window& window, const Candidate& c,
                                const AffectedFlows& seen) {
  if (noise_of(window, c.flows).includes_host_time ||
      seen.over.affected < kParams.causes.min_fixed_flows)
    return std::nullopt;
  const Spread excess = spread_of(seen.over.excesses);
  return excess.scale <
         kParams.causes.fixed_scatter_us + kParams.causes.fixed_scatter * excess.centre;
}

// `added_us` is how much more its round trips spread than those elsewhere.
bool varies_as_a_queue(const Window& window, const inference::DelayModel& model, const Candidate& c,
                       const AffectedFlows& seen, double delay_us, double added_us) {
  const double usual_us = model.calm_spread_us();
  // Where queues as long come and go everywhere, a few round trips may all have met one.
  if (2 * usual_us > delay_us && c.round_trips < noise_of(window, c.flows).ample_round_trips / 2 &&
      usual_us > model.typical_us())
    return true;
  if (added_us > std::max(kParams.causes.queue_variation * delay_us, 3 * usual_us)) return true;
  // A queue that never empties, or one among many, shows in how its flows' fastest round trips
  // differ. Those of a fixed delay differ no more than any others do.
  return noise_of(window, c.flows).includes_host_time && 2 * usual_us > model.typical_us() &&
         added_us > 0 && seen.over.affected >= kParams.causes.min_fixed_flows &&
         spread_of(seen.over.excesses).scale >
             model.floor() / 2 + kParams.causes.fixed_scatter * delay_us;
}

}  // namespace

Candidates loss(const Window& window, const inference::Incidence& incidence,
                const inference::LossAnalysis& analysis) {
  const auto measure = [&](Candidate& c, const inference::Fault& fault, const AffectedFlows& seen,
                           const Group& controls) {
    measure_loss(c, fault, seen);
    // A full queue drops runs of packets too, but a link that goes down delays none.
    const bool may_be_queue = c.pattern == Pattern::random_loss || c.pattern == Pattern::outage;
    if (may_be_queue && c.is_significant() && wait_in_a_queue(window, c.flows)) {
      c.pattern = Pattern::loss_in_queue;
      c.flaps = 0;
    }
    add_loss_facts(c, fault, seen, controls);
    if (c.is_link() && incidence.has_nic_as_rival(c.finding.suspect.id))
      c.sampling = Sampling::provisional;
    return true;
  };
  return candidates_of(window, incidence, analysis, Symptom::loss, measure);
}

Candidates delay(const Window& window, const inference::Incidence& incidence,
                 const inference::DelayAnalysis& analysis) {
  QueueTimes times(window, &analysis.model);
  const auto measure = [&](Candidate& c, const inference::Fault& fault, const AffectedFlows& seen,
                           const Group& controls) {
    const double added = typical(window, c.flows, &Tally::spread_us, &Tally::timed) -
                         analysis.model.calm_spread_us();
    c.round_trips = typical(window, c.flows, &Tally::timed, &Tally::timed);
    // Busy hosts make some flows slow all over the fabric, and by chance most of those on one link.
    const bool is_noisy =
        static_cast<double>(controls.affected) >
        noise_of(window, c.flows).max_slow_controls * static_cast<double>(controls.flows);
    bool is_queue = (is_noisy && 2 * analysis.model.calm_spread_us() > fault.magnitude) ||
                    varies_as_a_queue(window, analysis.model, c, seen, fault.magnitude, added);
    const std::optional<bool> agree = flows_agree(window, c, seen);
    const bool fixed = agree == true && !c.finding.large_packets;
    // Pause frames hold a queue nearly still for seconds, but never as still as a fixed delay.
    const double variation =
        agree == false ? kParams.causes.fixed_scatter : kParams.causes.queue_variation;
    is_queue =
        !fixed && (is_queue || (!c.finding.large_packets &&
                                median_wait_us(window, c.flows) >
                                    kParams.causes.min_wait_us + variation * fault.magnitude));
    if (c.finding.large_packets) {
      is_queue = (is_queue && agree == false) ||
                 !medians_differ_by_size(window, analysis.model, c.flows,
                                         fault.shape.size_dependence * fault.magnitude);
      c.finding.large_packets = !is_queue;
    }
    c.pattern = is_queue ? Pattern::queue : Pattern::steady_delay;
    if (fixed) c.pattern = Pattern::fixed_delay;
    c.finding.added_delay_us = fault.magnitude + (is_queue ? std::max(added, 0.0) : 0);
    if (is_queue) times.compare(c);
    if (is_noisy || are_undersampled(window, c.flows, c.finding.large_packets))
      c.sampling = Sampling::undersampled;
    if (were_cut_short(window, c.flows))
      c.finding.confidence = std::min(c.finding.confidence, kParams.confidence.finding / 2);
    add_delay_facts(c, seen, controls, analysis.model);
    return true;
  };
  return candidates_of(window, incidence, analysis, Symptom::delay, measure);
}

Candidates queues(const Window& window, const inference::Incidence& incidence,
                  const inference::DelayAnalysis& waiting) {
  QueueTimes times(window);
  const auto measure = [&](Candidate& c, const inference::Fault& fault, const AffectedFlows& seen,
                           const Group& controls) {
    const double floor = waiting.model.floor();
    const double median_us =
        typical(window, c.flows, &Tally::spread_us, &Tally::timed) - waiting.model.calm_spread_us();
    // At a NIC's cable, late packets may also be the work of its host.
    const bool is_plain = c.is_link() &&
                          window.table().router->joins_switches(c.finding.suspect.id) &&
                          fault.magnitude > kParams.causes.plain_queue_floors * floor;
    const bool moves_median = median_us >= std::max(2 * floor, fault.magnitude / 2);
    c.pattern = is_plain || moves_median ? Pattern::queue : Pattern::sporadic_queue;
    c.finding.added_delay_us = fault.magnitude;
    times.compare(c);
    add_delay_facts(c, seen, controls, waiting.model);
    return true;
  };
  return candidates_of(window, incidence, waiting, Symptom::delay, measure);
}

Candidates sprayed_delay(const Window& window, const inference::Incidence& incidence,
                         const inference::LossAnalysis& late) {
  const auto measure = [&](Candidate& c, const inference::Fault& fault, const AffectedFlows& seen,
                           const Group& controls) {
    // On a traced link, late packets are an ordinary queue, which the other models find.
    if (seen.maybe.sent < seen.over.sent ||
        inference::LossModel::rate_of(fault.magnitude) < kParams.loss.min_late_share)
      return false;
    // A fixed delay makes every flow's packets late by the same, and a job's queues do not.
    const Spread lateness = lateness_of(window, c.flows);
    const bool is_fixed =
        lateness.scale <
        kParams.causes.fixed_scatter_us + kParams.causes.fixed_lateness_scatter * lateness.centre;
    c.pattern = is_fixed ? Pattern::fixed_delay : Pattern::sporadic_queue;
    if (!is_fixed && is_later_than_usual(window, lateness.centre)) c.pattern = Pattern::queue;
    c.finding.added_delay_us = lateness.centre;
    c.facts = {fact::LatePackets{seen.maybe.flows, seen.maybe.lost / seen.maybe.sent,
                                 controls.lost / std::max(controls.sent, 1.0)},
               is_fixed ? fact::Sign::sprayed_delay : fact::Sign::delay_varies};
    return true;
  };
  return candidates_of(window, incidence, late, Symptom::delay, measure);
}

}  // namespace graylink::sources
