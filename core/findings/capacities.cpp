#include "core/findings/capacities.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxCablesSampled = 256;
constexpr std::array kPortGbps{10.0, 25.0, 40.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1600.0};

}  // namespace

Capacities::Capacities(const Window& window, const inference::Incidence& incidence,
                       const Ports& ports)
    : incidence_(incidence),
      ports_(ports),
      fabric_(*window.table().fabric),
      router_(*window.table().router),
      fit_(window, incidence) {}

const Capacities::Estimate& Capacities::estimate_of(LinkId link) {
  const auto [known, is_new] = estimates_.try_emplace(link / 2);
  if (is_new) known->second = fit_.estimate({link});
  return known->second;
}

int Capacities::height_of(LinkId link) const {
  return router_.tier(router_.head(link)) + router_.tier(router_.tail(link));
}

const Capacities::Tier& Capacities::tier_of(LinkId link) {
  const auto [known, is_new] = tiers_.try_emplace(height_of(link));
  Tier& tier = known->second;
  if (!is_new) return tier;
  std::vector<LinkId> cables;
  for (LinkId other = 0; other < fabric_.link_count(); other += 2) {
    if (height_of(other) == known->first) cables.push_back(other);
  }
  std::vector<double> levels;
  std::vector<double> errors;
  const size_t count = std::min(cables.size(), kMaxCablesSampled);
  for (size_t i = 0; i < count; ++i) {
    const LinkId cable = cables[i * cables.size() / count];
    const Estimate& estimate = estimate_of(cable);
    errors.push_back(estimate.error_us);
    if (estimate.flows == 0) continue;
    tier.levels.emplace_back(estimate.us, cable);
    levels.push_back(estimate.us);
  }
  std::ranges::sort(tier.levels);
  std::ranges::sort(levels);
  tier.error_us = median(std::move(errors));
  // Faults stretch only the upper tail.
  const double spread = std::max((quantile(levels, 0.84) - quantile(levels, 0.16)) / 2,
                                 (quantile(levels, 0.5) - quantile(levels, 0.05)) / 1.645);
  tier.spread_us = std::sqrt(std::max(0.0, spread * spread - tier.error_us * tier.error_us));
  return tier;
}

// The other cables from a link's switch to the same tier.
std::vector<LinkId> Capacities::siblings_at_tail(LinkId link) const {
  std::vector<LinkId> siblings;
  for (const LinkId other : fabric_.links_from(router_.tail(link))) {
    if (other != link && height_of(other) == height_of(link)) siblings.push_back(other);
  }
  return siblings;
}

// The lowest speed that the topology or a port gives, or 0.
double Capacities::stated_gbps(LinkId link) const {
  double least = 0;
  for (const LinkId way : {link, reverse(link)}) {
    const PortView* port = ports_.at_head(way);
    for (const double gbps : {double{fabric_.to(way).rate_gbps},
                              port == nullptr ? 0 : port->state().rate_gbps.value_or(0)}) {
      if (gbps > 0 && (least == 0 || gbps < least)) least = gbps;
    }
  }
  return least;
}

// The speed of cables at this level. Switches that store and forward show it, and behind those that
// cut through it is taken to be the NICs'.
std::optional<double> Capacities::unstated_gbps(double level_us) const {
  const double us = fit_.typical_us().value_or(0) + level_us;
  if (us > time_at(kPortGbps.back())) {
    const auto misfit = [&](double gbps) { return std::abs(std::log(time_at(gbps) / us)); };
    const double nearest = std::ranges::min(kPortGbps, {}, misfit);
    if (misfit(nearest) < kParams.capacity.speed_tolerance) return nearest;
  }
  std::vector<double> speeds;
  for (const PortView& port : ports_.all()) {
    const double gbps = port.state().rate_gbps.value_or(0);
    if (port.is_nic() && gbps > 0) speeds.push_back(gbps);
    if (speeds.size() == kMaxCablesSampled) break;
  }
  return speeds.empty() ? std::nullopt : std::optional(median(std::move(speeds)));
}

// A cable runs at the speed of its slower end. So it is slow only if the switches at both ends have
// faster ones, which spares a tier or a switch that is slower by design.
Capacities::Comparison Capacities::compare(Place place) {
  const Estimate own = place.both_ways ? estimate_of(place.link) : fit_.estimate(place);
  const Tier& tier = tier_of(place.link);
  std::vector<double> everywhere;
  for (const auto& [us, cable] : tier.levels) {
    if (cable / 2 != place.link / 2) everywhere.push_back(us);
  }
  if (own.flows == 0 || everywhere.size() < kParams.capacity.min_siblings) return {};

  Estimate reference{.us = std::numeric_limits<double>::lowest()};
  double stated = 0;
  bool has_lone_end = false;
  for (const LinkId way : {place.link, reverse(place.link)}) {
    std::vector<double> levels;
    std::vector<double> errors;
    std::vector<double> speeds;
    for (const LinkId sibling : siblings_at_tail(way)) {
      if (const double gbps = stated_gbps(sibling); gbps > 0) speeds.push_back(gbps);
      if (estimate_of(sibling).flows == 0) continue;
      levels.push_back(estimate_of(sibling).us);
      errors.push_back(estimate_of(sibling).error_us);
    }
    if (const double gbps = median(std::move(speeds)); stated == 0 || (gbps > 0 && gbps < stated))
      stated = gbps;
    has_lone_end = has_lone_end || levels.empty();
    const double root = std::sqrt(static_cast<double>(levels.size()));
    const Estimate end =
        levels.empty() ? Estimate{quantile(everywhere, 0.5), 0}
                       : Estimate{median(std::move(levels)), median(std::move(errors)) / root};
    if (end.us > reference.us) reference = end;
  }

  // NICs differ in their biases. Among cables of many speeds, each takes on errors of the others.
  const double unlike = kParams.capacity.spread_errors * tier.spread_us;
  Comparison result{own.us - reference.us, std::hypot(own.error_us, reference.error_us, unlike),
                    own.flows, stated > 0 ? stated : unstated_gbps(reference.us)};
  result.has_its_like =
      has_lone_end && quantile(everywhere, 1 - kParams.counters.max_slow_siblings) >
                          reference.us + result.excess_us / 2;
  // A speed that is stated is judged among the counters.
  if (const double gbps = stated_gbps(place.link); gbps > 0) {
    if (!result.expected_gbps || gbps < kParams.counters.slow_rate_ratio * *result.expected_gbps)
      result.excess_us -= time_at(gbps);
    result.expected_gbps = gbps;
  }
  return result;
}

double Capacities::min_fault_us(std::optional<double> gbps) const {
  return std::max(kParams.capacity.min_fault_us,
                  gbps ? kParams.capacity.min_fault_ratio * time_at(*gbps) : 0);
}

std::optional<Candidate> Capacities::candidate_at(Place place) {
  // A NIC that gives its port's speed is believed, since its bias may be anything.
  const PortView* nic = ports_.at_head(place.link);
  if (nic == nullptr || !nic->is_nic()) nic = ports_.at_tail(place.link);
  if (nic != nullptr && nic->is_nic() && nic->state().rate_gbps) return std::nullopt;
  const Comparison seen = compare(place);
  if (seen.excess_us < min_fault_us(seen.expected_gbps) || seen.has_its_like ||
      !fit_.flows_agree(place, seen.excess_us))
    return std::nullopt;

  // Student's t, since the error is itself estimated from these flows.
  const double freedom = 2 * static_cast<double>(seen.flows);
  const double z = seen.excess_us / seen.error_us;
  const double log_odds = incidence_.log_prior(place.link) + kParams.capacity.log_prior_of_size +
                          (freedom + 1) / 2 * std::log1p(z * z / freedom);
  const double posterior = 1 / (1 + std::exp(-log_odds));
  if (posterior < kParams.confidence.doubt) return std::nullopt;

  std::vector<std::pair<double, Suspect>> suspects;  // with their odds
  const auto add = [&](Place it, double odds) {
    suspects.emplace_back(it.both_ways ? odds / 2 : odds, Suspect::of_link(fabric_, it.link));
    if (it.both_ways) suspects.emplace_back(odds / 2, Suspect::of_link(fabric_, reverse(it.link)));
  };
  add(place, 1);
  for (const auto& [cable, log_ratio] : fit_.rivals(place, seen.excess_us))
    add({cable}, std::exp(std::min(log_ratio, 3.0)));
  std::ranges::stable_sort(suspects, std::greater(), &std::pair<double, Suspect>::first);
  double total = 0;
  for (const auto& [odds, suspect] : suspects) total += odds;

  Candidate c{
      .finding = {.symptom = Symptom::rate,
                  .cause = Cause::reduced_rate,
                  .confidence = kParams.confidence.model * posterior,
                  .added_delay_us = seen.excess_us,
                  .expected_gbps = seen.expected_gbps,
                  .large_packets = true},
      .facts = {fact::Serialisation{seen.flows, fit_.bits() / 8, seen.excess_us, seen.error_us}},
      .model_probability = kParams.confidence.model,
      .log_odds = log_odds,
      .flows = fit_.flows_over(place),
      .tuples = seen.flows};
  for (auto& [odds, suspect] : suspects) {
    suspect.probability = c.finding.confidence * odds / total;
    c.finding.alternatives.push_back(std::move(suspect));
  }
  c.finding.suspect = c.finding.alternatives.front();
  c.finding.alternatives.erase(c.finding.alternatives.begin());
  if (const auto gbps = seen.expected_gbps)
    c.finding.rate_gbps = *gbps / (1 + seen.excess_us / time_at(*gbps));
  return c;
}

std::vector<Candidate> Capacities::slow_cables() {
  std::vector<Candidate> found;
  for (const Place place : fit_.outliers()) {
    if (auto c = candidate_at(place)) found.push_back(std::move(*c));
  }
  return found;
}

bool Capacities::has_full_rate(LinkId link) {
  const Comparison seen = compare({link, !router_.joins_switches(link)});
  return seen.expected_gbps && seen.excess_us < min_fault_us(seen.expected_gbps) &&
         seen.excess_us + kParams.capacity.errors_to_differ * seen.error_us <
             time_at(*seen.expected_gbps);
}

std::optional<double> Capacities::least_loss() {
  for (LinkId link = 0; fit_.bits() > 0 && link < fabric_.link_count(); link += 2) {
    if (!router_.joins_switches(link)) continue;
    const Tier& tier = tier_of(link);
    if (!std::isfinite(tier.error_us)) break;
    const auto gbps = compare({tier.levels[tier.levels.size() / 2].second}).expected_gbps;
    if (!gbps) break;
    const double least_us =
        std::max(min_fault_us(gbps),
                 kParams.capacity.errors_to_show *
                     std::hypot(tier.error_us, kParams.capacity.spread_errors * tier.spread_us));
    return least_us / (least_us + time_at(*gbps));
  }
  return std::nullopt;
}

}  // namespace graylink
