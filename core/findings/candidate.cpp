#include "core/findings/candidate.hpp"

#include <algorithm>

#include "core/evidence/parameters.hpp"

namespace graylink {

bool Candidate::is_significant() const {
  return finding.confidence >= kParams.confidence.finding && pattern != Pattern::sporadic_queue &&
         (flows.empty() || tuples >= kParams.confidence.min_flows);
}

bool Candidate::stands_out_among(double searches) const {
  return log_odds >= std::log(kParams.confidence.odds_per_search * searches);
}

void Candidate::divide_odds(double divisor) {
  const double doubt = std::max(0.0, 1 - finding.confidence / model_probability);
  const double factor = 1 / (1 + doubt * (divisor - 1));
  finding.confidence *= factor;
  finding.suspect.probability *= factor;
  for (Suspect& other : finding.alternatives) other.probability *= factor;
}

TimeSpan span_of(const Finding& finding, const Timeline& timeline) {
  const auto tick_at = [&](std::optional<double> seconds, Tick edge) {
    if (!seconds) return edge;
    return edge + static_cast<Tick>((*seconds - timeline.seconds_at(edge)) * kTicksPerSecond);
  };
  return {tick_at(finding.began, timeline.span.begin), tick_at(finding.ended, timeline.span.end)};
}

double posterior_after(double log_bayes_factor) {
  const double prior = kParams.prior.max_link;
  return 1 / (1 + (1 - prior) / prior * std::exp(-log_bayes_factor));
}

Candidate direct_candidate(std::vector<Suspect> suspects, Symptom symptom, Cause cause,
                           double posterior, std::vector<Fact> facts) {
  const double confidence = kParams.confidence.model * posterior;
  for (Suspect& suspect : suspects)
    suspect.probability = confidence / static_cast<double>(suspects.size());
  return {.finding = {.suspect = suspects.front(),
                      .alternatives = {suspects.begin() + 1, suspects.end()},
                      .symptom = symptom,
                      .cause = cause,
                      .confidence = confidence},
          .facts = std::move(facts),
          .model_probability = kParams.confidence.model};
}

}  // namespace graylink
