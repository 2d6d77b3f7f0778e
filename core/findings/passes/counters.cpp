#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/findings/causes/causes.hpp"
#include "core/findings/passes/passes.hpp"

namespace graylink::passes {
namespace {

// Gaps and NAKs tell of a loss somewhere between two NICs, and ports tell where and why.
bool is_from_transport(const Candidate& counted) {
  return counted.finding.cause == Cause::undetermined && counted.finding.symptom == Symptom::loss;
}

// Among many alternatives some will always have a counter that rose, perhaps for another fault. So
// it must be of the first suspect, or its cable, unless the candidate is only a doubt.
bool is_about(const Candidate& counted, const Candidate& c) {
  const Finding& port = counted.finding;
  if (counted.family() != c.family() || !overlap(port, c.finding)) return false;
  const auto is_first = [&](const Suspect& suspect) { return is_same(suspect, c.finding.suspect); };
  return is_first(port.suspect) || port.suspect.is_reverse_of(c.finding.suspect) ||
         std::ranges::any_of(port.alternatives, is_first) ||
         (counted.is_significant() && !c.is_significant());
}

// Counters that are only suggestive must be large enough to account for a loss.
bool accounts_for(const Candidate& counted, const Candidate& c, const Ports& ports) {
  if (counted.is_significant() || c.finding.symptom != Symptom::loss || !counted.is_link())
    return true;
  const LinkId link = counted.finding.suspect.id;
  const double enough = kParams.causes.explained_loss * c.lost;
  if (counted.finding.cause == Cause::corruption) return ports.at_head(link)->damage() >= enough;
  if (counted.finding.cause != Cause::congestion) return true;
  return (c.pattern != Pattern::large_packet_loss || c.lost < kParams.causes.few_losses) &&
         ports.at_tail(link)->recent[Count::tx_discards] >= enough;
}

bool is_loss_at_a_port(const Candidate& c) {
  return c.flows.empty() && c.finding.cause != Cause::undetermined && c.family() == Family::lossy;
}

// A job's packets go missing where probes only wait: one full queue is likelier than two faults.
bool is_overflow_of(const Candidate& gaps, const Candidate& c) {
  const Finding& delay = c.finding;
  return delay.symptom == Symptom::delay && c.is_link() &&
         delay.confidence >= kParams.confidence.finding && (c.is_queue() || !delay.large_packets) &&
         overlap(gaps.finding, delay);
}

int precedence_of(const Candidate& c) {
  return causes::profile_of(c.finding.cause).precedence;
}

void join(Candidate& c, const Candidate& counted) {
  Finding& finding = c.finding;
  const Finding& port = counted.finding;
  // Every busy link marks packets, and may have a fixed delay too.
  if (c.pattern == Pattern::fixed_delay && !counted.facts.empty() &&
      std::holds_alternative<fact::EcnMarks>(counted.facts.front()))
    return;
  if (counted.is_significant() && !c.is_significant()) {  // the counters are the better evidence
    const Candidate doubt = std::exchange(c, counted);
    c.serial = doubt.serial;
    c.facts.insert(c.facts.end(), doubt.facts.begin(), doubt.facts.end());
    if (!finding.loss_rate && finding.symptom == Symptom::loss)
      finding.loss_rate = doubt.finding.loss_rate;
    return;
  }
  c.facts.insert(c.facts.end(), counted.facts.begin(), counted.facts.end());
  if (counted.is_significant()) c.queueing = Queueing::stands_out;
  if (port.rate_gbps) {
    finding.rate_gbps = port.rate_gbps;
    finding.expected_gbps = port.expected_gbps;
  }
  if (counted.is_significant() && port.cause == Cause::corruption && port.alternatives.empty() &&
      is_same(port.suspect, finding.suspect)) {  // the port that counted the damage settles it
    finding.alternatives.clear();
    finding.suspect.probability = finding.confidence;
  }
  // Marks on a slow link's packets are its effect, if the delay grows with size.
  if (port.cause == Cause::congestion && finding.symptom == Symptom::delay && finding.large_packets)
    return;
  // Counters that are suggestive do not overrule those that are conclusive.
  const bool may_decide = counted.is_significant() || finding.cause == Cause::undetermined ||
                          finding.cause == Cause::congestion;
  if (may_decide && precedence_of(counted) > precedence_of(c)) finding.cause = port.cause;
}

// For counters that bear on no candidate.
void add_alone(Candidate counted, Candidates& candidates) {
  const auto queue = std::ranges::find_if(
      candidates, [&](const Candidate& c) { return is_overflow_of(counted, c); });
  if (!is_from_transport(counted) || queue == candidates.end()) {
    candidates.push_back(std::move(counted));
    return;
  }
  counted.finding.cause = Cause::congestion;
  if (queue->is_queue()) queue->pattern = Pattern::queue;
  join(*queue, counted);
}

// How much better the probes over a suspect fit their own loss than the rate of a finding.
double log_odds_against(const Suspect& suspect, const Finding& finding, const Window& whole,
                        const inference::Incidence& incidence) {
  std::vector<inference::Incidence::Opening> openings;
  incidence.find_openings(
      suspect.kind == Suspect::Kind::link ? suspect.id : incidence.of_node(suspect.id), openings);
  double expected = 0;
  double lost = 0;
  for (const auto& [gate, share] : openings) {
    for (const inference::Incidence::Passage passage : incidence.passages(gate)) {
      if (!whole.table().flows[passage.flow].is_probe()) continue;
      // A job's packets are large, and small ones may be spared.
      expected += share * whole[passage.flow][kLarge].sent * finding.loss_rate.value_or(0);
      lost += whole[passage.flow][kLarge].lost;
    }
  }
  if (lost >= expected) return 0;
  return expected - lost + (lost > 0 ? lost * std::log(lost / expected) : 0);
}

}  // namespace

void join_counters(Candidates& candidates, const Context& context) {
  const bool flows_show_loss = std::ranges::any_of(candidates, [](const Candidate& c) {
    return c.is_significant() && c.finding.symptom == Symptom::loss;
  });
  Candidates counters(context.counters.begin(), context.counters.end());
  std::ranges::stable_sort(counters, std::greater(), [](const Candidate& counted) {
    return std::pair(counted.is_significant(), precedence_of(counted));
  });
  for (const Candidate& counted : counters) {
    // Gaps and NAKs only repeat a loss that flows or ports have placed better.
    const bool is_repeat = is_from_transport(counted) &&
                           (flows_show_loss || std::ranges::any_of(candidates, is_loss_at_a_port));
    bool is_joined = false;
    for (Candidate& c : candidates) {
      if (!is_about(counted, c) || !accounts_for(counted, c, context.ports) ||
          (is_repeat && !c.is_significant()))
        continue;
      join(c, counted);
      is_joined = true;
    }
    if (!is_joined && !is_repeat && counted.finding.confidence > 0.5)
      add_alone(counted, candidates);
  }
}

void weigh_gaps(Candidates& candidates, const Context& context) {
  for (Candidate& c : candidates) {
    const auto is_gaps = [](const Fact& it) {
      return std::holds_alternative<fact::SequenceErrors>(it);
    };
    if (c.search || c.facts.empty() || !is_gaps(c.facts.front()) ||
        c.finding.cause == Cause::congestion)
      continue;
    const Window& whole = context.whole();
    double log_odds = log_odds_against(c.finding.suspect, c.finding, whole, context.incidence);
    for (const Suspect& other : c.finding.alternatives)
      log_odds = std::min(log_odds, log_odds_against(other, c.finding, whole, context.incidence));
    c.divide_odds(std::exp(std::min(log_odds, 20.0)));
  }
}

inference::Hints hints_from(std::span<const Candidate> counters, Family family,
                            const inference::Incidence& incidence) {
  inference::Hints hints;
  for (const Candidate& counted : counters) {
    if (counted.family() != family) continue;
    const Finding& port = counted.finding;
    const double strength = counted.is_significant() && !is_from_transport(counted)
                                ? kParams.confidence.conclusive
                                : kParams.confidence.suggestive;
    const auto hint = [&](const Suspect& suspect) {
      if (suspect.kind == Suspect::Kind::host) return;  // it has no id
      double& held =
          hints[suspect.kind == Suspect::Kind::link ? suspect.id : incidence.of_node(suspect.id)];
      held = std::max(held, strength + std::log(suspect.probability / port.suspect.probability));
    };
    hint(port.suspect);
    std::ranges::for_each(port.alternatives, hint);
  }
  return hints;
}

}  // namespace graylink::passes
