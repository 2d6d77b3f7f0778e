#include "core/findings/capacities.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxCablesSampled = 256;
constexpr size_t kMaxSlowed = 1024;  // against their own past
constexpr std::array kPortGbps{10.0, 25.0, 40.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1600.0};

}  // namespace

Capacities::Capacities(const Window& window, const inference::Incidence& incidence,
                       const Ports& ports, const inference::Cables& cables)
    : ports_(ports),
      cables_(cables),
      fabric_(*window.table().fabric),
      router_(*window.table().router),
      fit_(window, incidence),
      trains_(window, incidence, fit_.bits()) {}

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
  const double lower = (quantile(levels, 0.5) - quantile(levels, 0.05)) / 1.645;
  const auto beyond_errors = [&](double spread) {
    return std::sqrt(std::max(0.0, spread * spread - tier.error_us * tier.error_us));
  };
  tier.lower_spread_us = beyond_errors(lower);
  tier.spread_us =
      beyond_errors(std::max((quantile(levels, 0.84) - quantile(levels, 0.16)) / 2, lower));
  return tier;
}

std::vector<LinkId> Capacities::siblings_at_tail(LinkId link) const {
  std::vector<LinkId> siblings;
  for (const LinkId other : fabric_.links_from(router_.tail(link))) {
    if (other != link && height_of(other) == height_of(link)) siblings.push_back(other);
  }
  return siblings;
}

double Capacities::sibling_spacing_us(LinkId link) const {
  double slower_us = 0;
  for (const LinkId way : {link, reverse(link)}) {
    std::vector<double> floors;
    for (const LinkId sibling : siblings_at_tail(way)) {
      if (const double us = trains_.floor_of({sibling}, link).us; us > 0) floors.push_back(us);
    }
    slower_us = std::max(slower_us, median(std::move(floors)));
  }
  return slower_us;
}

std::optional<double> Capacities::typical_gbps(LinkId link) const {
  const double gbps = stated_gbps(link);
  return gbps > 0 ? gbps : speed_of(fit_.typical_us().value_or(0));
}

// The lowest speed that the topology or a port gives, or 0. Software stamps measure only links that
// are far slower than any port, as shaped virtual ones are.
double Capacities::stated_gbps(LinkId link) const {
  if (fit_.noise().includes_host_time) return 0;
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

// The standard speed that takes about this long, if there is one.
std::optional<double> Capacities::port_speed(double us) const {
  if (us <= time_at(kPortGbps.back())) return std::nullopt;
  const auto misfit = [&](double gbps) { return std::abs(std::log(time_at(gbps) / us)); };
  const double nearest = std::ranges::min(kPortGbps, {}, misfit);
  return misfit(nearest) < kParams.capacity.speed_tolerance ? std::optional(nearest) : std::nullopt;
}

std::optional<double> Capacities::port_gbps(LinkId link) {
  if (const double gbps = stated_gbps(link); gbps > 0) return gbps;
  // Noisy stamps make the closest trains look too fast, so they can only lower it.
  const std::optional<double> gbps = compare({link}).expected_gbps;
  const double us = sibling_spacing_us(link);
  if (!gbps || us <= time_at(*gbps)) return gbps;
  return port_speed(us).value_or(fit_.bits() / us / 1000);
}

// The speed of cables that add this much to a gap. Switches that store and forward show it. Behind
// those that cut through it is taken to be the NICs', as they state it or as their trains show.
std::optional<double> Capacities::speed_of(double us) const {
  if (fit_.noise().includes_host_time) {
    // The CPU spaces the trains of a link that is not shaped, and adds next to nothing to a gap.
    const double train_us = trains_.typical_us();
    const double least_us = fit_.floor_us();
    if (us < 2 * least_us && (train_us < 2 * least_us || 2 * us < least_us)) return std::nullopt;
    return fit_.bits() / (train_us > 0 ? train_us : us) / 1000;
  }
  if (const auto gbps = port_speed(us)) return gbps;
  std::vector<double> speeds;
  for (const PortView& port : ports_.all()) {
    const double gbps = port.state().rate_gbps.value_or(0);
    if (port.is_nic() && gbps > 0) speeds.push_back(gbps);
    if (speeds.size() == kMaxCablesSampled) break;
  }
  return speeds.empty() ? port_speed(trains_.typical_us()) : median(std::move(speeds));
}

// A cable runs at the speed of its slower end. So it is slow only if the switches at both ends have
// faster ones, which spares a tier or a switch that is slower by design.
Capacities::Comparison Capacities::compare_with_siblings(Place place, const Estimate& own) {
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
  Comparison result{own.us - reference.us, in_quadrature(own.error_us, reference.error_us, unlike),
                    own.flows,
                    stated > 0 ? stated : speed_of(fit_.typical_us().value_or(0) + reference.us)};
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

// A busy CPU changes what software stamps measure from hour to hour.
std::optional<double> Capacities::sending_us(LinkId link) const {
  if (fit_.noise().includes_host_time || !router_.joins_switches(link)) return std::nullopt;
  return fit_.sending_us(link);
}

// Of the median bias of the NICs at a link's ends, which is part of what it is seen to take.
double Capacities::bias_error_us(LinkId link) {
  std::vector<double> errors;
  for (const NodeId end : {router_.tail(link), router_.head(link)}) {
    for (const LinkId down : fabric_.links_from(end)) {
      if (!router_.joins_switches(down) && estimate_of(down).flows > 0)
        errors.push_back(estimate_of(down).error_us);
    }
  }
  const double root = std::sqrt(std::max(1.0, static_cast<double>(errors.size())));
  return median(std::move(errors)) / root;
}

Capacities::Comparison Capacities::compare(Place place) {
  const Estimate own = place.both_ways ? estimate_of(place.link) : fit_.estimate(place);
  const Comparison siblings = compare_with_siblings(place, own);
  const std::optional<double> now_us = sending_us(place.link);
  const std::optional<float> past_us = cables_.all()[place.link / 2].sending_us;
  if (!now_us || !past_us || !place.both_ways || own.flows == 0) return siblings;
  const double gbps = stated_gbps(place.link);
  const Comparison past{
      .excess_us = *now_us - *past_us,
      // The biases of its leaf's NICs are told from it anew in each fit.
      .error_us = in_quadrature(
          own.error_us, std::max(own.error_us, bias_error_us(place.link)), fit_.floor_us() / 3,
          kParams.capacity.spread_errors * tier_of(place.link).lower_spread_us),
      .flows = own.flows,
      .expected_gbps = speed_of(*past_us),
      .is_with_past = true};
  // A speed that has changed is judged among the counters.
  if (gbps > 0 && gbps < kParams.counters.slow_rate_ratio * past.expected_gbps.value_or(0))
    return siblings;
  const double siblings_z = siblings.has_its_like ? 0 : siblings.excess_us / siblings.error_us;
  return past.excess_us / past.error_us > std::max(siblings_z, kParams.capacity.errors_to_differ)
             ? past
             : siblings;
}

std::vector<Capacities::Place> Capacities::outliers() const {
  std::vector<Place> places = fit_.outliers();
  std::vector<bool> is_listed(cables_.all().size());
  for (const Place place : places) is_listed[place.link / 2] = true;
  for (LinkId link = 0; link < fabric_.link_count() && places.size() < kMaxSlowed; link += 2) {
    const std::optional<float> past_us = cables_.all()[link / 2].sending_us;
    if (past_us && !is_listed[link / 2] && sending_us(link) > *past_us + fit_.floor_us())
      places.push_back({link});
  }
  return places;
}

// Among cables of many speeds, or by few probes, a cable's own time differs from fit to fit.
bool Capacities::is_fit_to_remember() {
  for (LinkId link = 0; link < fabric_.link_count(); link += 2) {
    if (router_.joins_switches(link)) tier_of(link);
  }
  return std::ranges::all_of(tiers_, [&](const auto& it) {
    const auto& [height, tier] = it;
    return height <= 1 || std::max(tier.spread_us, tier.error_us) < fit_.floor_us();
  });
}

void Capacities::teach(inference::Cables& cables) {
  const bool learns = is_fit_to_remember();
  for (LinkId link = 0; link < fabric_.link_count(); link += 2) {
    const std::optional<double> us = sending_us(link);
    if (!us) continue;
    const double past_us = cables.all()[link / 2].sending_us.value_or(*us);
    const double margin_us = std::max(fit_.floor_us(), kParams.capacity.min_fault_ratio * past_us);
    const bool is_slower = *us > past_us + margin_us;
    // What a queue makes of a few gaps must not become the time that it is held to.
    const double usual_us =
        cables.all()[link / 2].sending_us.value_or(fit_.typical_us().value_or(0));
    if (*us < usual_us - margin_us &&
        std::max(estimate_of(link).error_us, bias_error_us(link)) > fit_.floor_us())
      continue;
    if (learns || is_slower) cables.note_sending(link / 2, static_cast<float>(*us), is_slower);
  }
}

bool Capacities::siblings_send_within(Place place, double us) {
  if (const double gbps = stated_gbps(place.link); gbps > 0 && time_at(gbps) >= us) return false;
  // The share of these cables whose trains are no closer, of those that have enough of them.
  const auto slow_share = [&](const auto& links) {
    double measured = 0;
    double slow = 0;
    for (const LinkId link : links) {
      const inference::TrainFit::Floor floor = trains_.floor_of({link}, place.link);
      if (floor.trains == 0) continue;
      ++measured;
      slow += floor.us >= us ? 1 : 0;
    }
    return measured == 0 ? std::nullopt : std::optional(slow / measured);
  };
  return std::ranges::all_of(std::array{place.link, reverse(place.link)}, [&](LinkId way) {
    const std::vector<LinkId> siblings = siblings_at_tail(way);
    if (const auto share = slow_share(siblings)) return *share <= 0.5;
    return slow_share(tier_of(way).levels | std::views::values).value_or(1) <=
           kParams.counters.max_slow_siblings;
  });
}

double Capacities::train_log_odds(Place place, double limit_us) {
  // Software stamps cannot tell a NIC's cable from its host's CPU.
  if (fit_.noise().includes_host_time && !router_.joins_switches(place.link)) return 0;
  double odds = trains_.log_odds(place, limit_us);
  if (odds <= 0) return odds;
  if (!siblings_send_within(place, limit_us * (1 - kParams.trains.margin_ratio / 2))) return 0;
  for (const LinkId way : {place.link, reverse(place.link)})
    odds = std::min(odds, kParams.trains.sibling_margin *
                              trains_.log_odds(place, limit_us, siblings_at_tail(way)));
  return std::max(odds, 0.0);
}

double Capacities::min_fault_us(std::optional<double> gbps) const {
  if (!gbps && fit_.noise().includes_host_time)
    return kParams.capacity.unmeasured_floors * fit_.floor_us();
  return std::max(fit_.floor_us(), gbps ? kParams.capacity.min_fault_ratio * time_at(*gbps) : 0);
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
                     in_quadrature(tier.error_us, kParams.capacity.spread_errors * tier.spread_us));
    return least_us / (least_us + time_at(*gbps));
  }
  return std::nullopt;
}

}  // namespace graylink
