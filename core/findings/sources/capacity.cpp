// Weighs what gaps and trains say of each cable that either makes look slow.
#include <algorithm>
#include <set>

#include "core/findings/sources/sources.hpp"
#include "core/util/statistics.hpp"

namespace graylink::sources {
namespace {

using LinkOrCable = Capacities::Place;

class CapacityModel {
 public:
  CapacityModel(Capacities& capacities, const inference::Incidence& incidence, const Ports& ports)
      : capacities_(capacities),
        gaps_(capacities.gaps()),
        trains_(capacities.trains()),
        incidence_(incidence),
        ports_(ports),
        router_(*ports.table().router) {}

  // At the size that its gaps give, or its trains.
  std::optional<Candidate> weigh(LinkOrCable place, bool by_trains) {
    Capacities::Comparison seen = capacities_.compare(place);
    if (is_believed(place.link)) seen.flows = 0;
    const double usual_us = seen.expected_gbps ? capacities_.time_at(*seen.expected_gbps)
                                               : std::max(0.0, gaps_.typical_us().value_or(0));
    const inference::TrainFit::Floor floor = trains_.floor_of(place);
    const double excess_us = by_trains ? floor.us - usual_us : seen.excess_us;
    if (excess_us < capacities_.min_fault_us(seen.expected_gbps) ||
        (!by_trains && (seen.flows == 0 || seen.has_its_like)))
      return std::nullopt;

    const double of_gaps = gap_log_odds(seen, excess_us);
    // Behind switches that cut through, only trains show that its siblings are slower than the
    // NICs.
    const double spacing_us = seen.is_with_past || gaps_.noise().includes_host_time
                                  ? usual_us
                                  : std::max(usual_us, capacities_.sibling_spacing_us(place.link));
    const double limit_us = by_trains ? std::min(trains_.likeliest_limit(place), floor.us)
                                      : trains_.limit_below(spacing_us + excess_us);
    const double prior = incidence_.log_prior(place.link) + kParams.capacity.log_prior_of_size;
    if (prior + of_gaps + trains_.log_odds(place, limit_us) < std::log(kParams.confidence.doubt) ||
        (seen.flows > 0 && !gaps_.flows_agree(place, excess_us)))
      return std::nullopt;
    const double of_trains = capacities_.train_log_odds(place, limit_us);
    if (by_trains && of_trains <= 0) return std::nullopt;
    // Trains are as far apart over a link that is always full, whose gaps are ordinary.
    const double slow = prior + of_gaps + of_trains;
    const double full =
        of_trains > 0 ? prior + of_trains - against_load(place, spacing_us, floor.us, limit_us)
                      : -std::numeric_limits<double>::infinity();
    const double posterior = 1 / (1 + std::exp(-slow) + std::exp(full - slow));
    if (posterior < kParams.confidence.doubt) return std::nullopt;

    Candidate c{.finding = {.symptom = Symptom::rate,
                            .cause = Cause::reduced_rate,
                            .confidence = kParams.confidence.model * posterior,
                            .added_delay_us = excess_us,
                            .expected_gbps = seen.expected_gbps,
                            .large_packets = true},
                .model_probability = kParams.confidence.model / (1 + std::exp(full - slow)),
                .log_odds = slow,
                .flows = gaps_.flows_over(place)};
    c.tuples = c.flows.size();
    if (seen.expected_gbps || excess_us > 10 * usual_us)
      c.finding.rate_gbps = gaps_.bits() / (usual_us + excess_us) / 1000;
    if (of_gaps > 0 && seen.excess_us > 2 * seen.error_us) {
      c.facts.emplace_back(fact::Serialisation{seen.flows, gaps_.bits() / 8, seen.excess_us,
                                               seen.error_us, seen.is_with_past});
    }
    if (of_trains > 0) {
      c.facts.emplace_back(fact::Trains{floor.trains, gaps_.bits() / floor.us / 1000,
                                        gaps_.bits() / trains_.typical_us() / 1000});
    }
    name_suspects(c.finding, place, seen, limit_us);
    return c;
  }

 private:
  const PortView* nic_of(LinkId link) const {
    return ports_.of_nic(router_.is_nic(router_.head(link)) ? router_.head(link)
                                                            : router_.tail(link));
  }

  // The gaps of a NIC that gives its port's speed say nothing, since its bias may be anything.
  bool is_believed(LinkId link) const {
    const PortView* nic = router_.joins_switches(link) ? nullptr : nic_of(link);
    return nic != nullptr && nic->state().rate_gbps && !gaps_.noise().includes_host_time;
  }

  // Student's t, since the error is itself estimated from these flows.
  static double gap_log_odds(const Capacities::Comparison& seen, double excess_us) {
    if (seen.flows == 0) return 0;
    const double freedom = 2 * static_cast<double>(seen.flows);
    const auto misfit = [&](double us) {
      return (freedom + 1) / 2 * std::log1p(std::pow(us / seen.error_us, 2) / freedom);
    };
    return misfit(seen.excess_us) - misfit(seen.excess_us - excess_us);
  }

  // Between pauses a link sends at its full rate, whatever its average.
  std::optional<double> peak_gbps(LinkId link, double full_gbps) const {
    const PortView* sender = ports_.at_tail(link);
    if (sender != nullptr && sender->is_paused(kParams.counters.slightly_paused)) return full_gbps;
    return ports_.busiest_gbps(link);
  }

  // The most that a link's load can do to spread trains this far. Its counters give a mean,
  // which may come in bursts: it carries twice that for at most half of the time.
  inference::TrainFit::CrossTraffic cross_traffic(LinkId link, double usual_us,
                                                  double floor_us) const {
    const double usual_gbps = gaps_.bits() / usual_us / 1000;
    const double mean_load = peak_gbps(link, usual_gbps).value_or(usual_gbps) / usual_gbps;
    const double stretch = floor_us / usual_us / kParams.trains.margin_over_load;
    // A switch puts a packet between each two of a train at full load. A NIC takes turns among its
    // QPs, so a busy one may stretch a train by any amount.
    const bool is_nics = !router_.joins_switches(link);
    const double needed_load = is_nics ? 1 - 1 / stretch : stretch - 1;
    if (needed_load > 1)
      return {std::min(mean_load, 1.0), (2 * kParams.trains.margin_over_load - 1) * usual_us};
    return {needed_load > mean_load ? mean_load / needed_load : 1, floor_us};
  }

  // The log odds that a link whose trains are this far apart is slow, and not full.
  double against_load(LinkOrCable place, double usual_us, double floor_us, double limit_us) const {
    usual_us = std::max(usual_us, trains_.typical_us());
    // Only NICs pace their traffic so evenly that no train slips through.
    const bool may_be_full =
        !gaps_.noise().includes_host_time &&
        (!router_.joins_switches(place.link) || ports_.busiest_gbps(place.link) ||
         trains_.has_queue(place) || has_busy_nic(limit_us));
    double odds = may_be_full ? kParams.trains.log_odds_busy : kParams.trains.log_odds_idle;
    for (const LinkId link : {place.link, reverse(place.link)}) {
      if (link != place.link && !place.both_ways) break;
      const auto traffic = cross_traffic(link, usual_us, floor_us);
      const auto beyond = [&](LinkId way) {
        return trains_.log_odds_beyond(link, floor_us, capacities_.siblings_at_tail(way), traffic);
      };
      odds += std::min(beyond(link), beyond(reverse(link)));
    }
    return std::min(odds, kParams.trains.log_odds_beyond_load);
  }

  // A NIC that never pauses fills every link of its path without a queue.
  bool has_busy_nic(double limit_us) const {
    for (LinkId link = 0; link < ports_.table().fabric->link_count(); ++link) {
      if (!router_.is_nic(router_.tail(link))) continue;
      if (trains_.log_odds({link, false}, limit_us) > kParams.trains.log_odds_to_show) return true;
    }
    return false;
  }

  void name_suspects(Finding& finding, LinkOrCable place, const Capacities::Comparison& seen,
                     double limit_us) {
    const Topology& fabric = *ports_.table().fabric;
    std::vector<std::pair<double, Suspect>> suspects;  // with their odds
    const auto add = [&](LinkOrCable it, double odds) {
      suspects.emplace_back(it.both_ways ? odds / 2 : odds, Suspect::of_link(fabric, it.link));
      if (it.both_ways) suspects.emplace_back(odds / 2, Suspect::of_link(fabric, reverse(it.link)));
    };
    add(place, 1);
    const double own_trains = trains_.log_odds(place, limit_us);
    for (const auto& [cable, of_gaps] : gaps_.rivals(place, finding.added_delay_us.value_or(0))) {
      const double best_trains =
          std::max({trains_.log_odds({cable}, limit_us), trains_.log_odds({cable, false}, limit_us),
                    trains_.log_odds({reverse(cable), false}, limit_us)});
      const bool has_gaps = seen.flows > 0 && !seen.is_with_past;
      const double log_ratio = (has_gaps ? of_gaps : 0) + best_trains - own_trains;
      if (!seen.is_with_past && log_ratio > -std::log(kParams.confidence.decisive_odds))
        add({cable}, std::exp(std::min(log_ratio, 3.0)));
    }
    std::ranges::stable_sort(suspects, std::greater(), &std::pair<double, Suspect>::first);
    double total = 0;
    for (const auto& [odds, suspect] : suspects) total += odds;
    for (auto& [odds, suspect] : suspects) {
      suspect.probability = finding.confidence * odds / total;
      finding.alternatives.push_back(std::move(suspect));
    }
    finding.suspect = finding.alternatives.front();
    finding.alternatives.erase(finding.alternatives.begin());
  }

  Capacities& capacities_;
  const inference::SerialisationFit& gaps_;
  inference::TrainFit& trains_;
  const inference::Incidence& incidence_;
  const Ports& ports_;
  const Router& router_;
};

}  // namespace

Candidates slow_cables(Capacities& capacities, const inference::Incidence& incidence,
                       const Ports& ports) {
  CapacityModel model(capacities, incidence, ports);
  struct Lead {
    LinkOrCable place;
    bool by_trains = false;
    double log_odds = 0;
  };
  std::vector<Lead> leads;
  for (const bool by_trains : {false, true}) {
    for (const LinkOrCable place :
         by_trains ? capacities.trains().outliers() : capacities.outliers()) {
      if (const auto c = model.weigh(place, by_trains))
        leads.push_back({place, by_trains, c->log_odds});
    }
  }
  // Each cable is weighed again without the trains that a plainer one explains.
  std::ranges::stable_sort(leads, std::greater(), &Lead::log_odds);
  Candidates found;
  std::set<LinkId> cables;
  for (const Lead& lead : leads) {
    if (cables.contains(lead.place.link / 2)) continue;
    std::optional<Candidate> c = model.weigh(lead.place, lead.by_trains);
    if (!c) continue;
    cables.insert(lead.place.link / 2);
    for (const Suspect& other : c->finding.alternatives) cables.insert(other.id / 2);
    if (c->is_significant()) capacities.trains().explain(lead.place);
    found.push_back(std::move(*c));
  }
  if (auto member = slow_member(capacities, incidence)) found.push_back(std::move(*member));
  return found;
}

}  // namespace graylink::sources
