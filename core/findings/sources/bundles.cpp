// Finds a slow member of a bundle whose ports traces do not name. A flow keeps to one member each
// way, so the gaps over the bundle are a mixture: most are ordinary, and one in k is longer.
#include <algorithm>
#include <map>

#include "core/findings/sources/sources.hpp"
#include "core/inference/densities.hpp"
#include "core/util/statistics.hpp"

namespace graylink::sources {
namespace {

constexpr size_t kExcessesTried = 16;
constexpr double kWidestExcess = 30;  // times the smallest fault: a tenth of the rate

struct Bundle {
  struct Gap {
    inference::SerialisationFit::Residual residual;
    int crossings = 0;
  };

  std::span<const LinkId> members;  // one way
  std::map<uint32_t, Gap> gaps;     // by flow
  double excess_us = 0;
  double log_odds = -std::numeric_limits<double>::infinity();

  // With each member as likely as this to take that much longer.
  double log_likelihood(double chance, double us) const {
    double sum = 0;
    for (const auto& [flow, gap] : gaps) {
      const auto fit = [&, &it = gap.residual](int slow) {
        return inference::student(it.us - slow * us, it.scale_us * it.scale_us);
      };
      const double once = std::lerp(fit(0), fit(1), chance);
      sum += std::log(
          gap.crossings == 1 ? once : std::lerp(once, std::lerp(fit(1), fit(2), chance), chance));
    }
    return sum;
  }

  // Against members that are all alike, or a queue, which makes gaps noisy in either sign.
  void fit(double least_us) {
    std::vector<double> shares;
    shares.reserve(gaps.size());
    for (const auto& [flow, gap] : gaps) shares.push_back(gap.residual.us / gap.crossings);
    std::ranges::sort(shares);
    const double alike = std::max(log_likelihood(0, 0), log_likelihood(1, quantile(shares, 0.5)));
    const double chance = 1 / static_cast<double>(members.size());
    // A member that is far slower shows as a delay, and a queue on it can make a gap as long.
    std::erase_if(shares,
                  [&](double us) { return us < least_us || us > kWidestExcess * least_us; });
    for (size_t i = 0; i < shares.size(); i += 1 + shares.size() / kExcessesTried) {
      const double odds =
          log_likelihood(chance, shares[i]) - std::max(alike, log_likelihood(chance, -shares[i]));
      if (odds > log_odds) std::tie(log_odds, excess_us) = std::pair(odds, shares[i]);
    }
  }
};

std::vector<Bundle> measured_bundles(const inference::SerialisationFit& gaps,
                                     const inference::Incidence& incidence) {
  const Router& router = *incidence.table().router;
  std::map<LinkId, Bundle> by_cable;
  for (GroupId group = incidence.table().fabric->link_count(); group < incidence.group_count();
       ++group) {
    const std::span<const LinkId> links = router.groups().links(group);
    if (!router.is_one_hop(group) || !router.joins_switches(links.front())) continue;
    Bundle& bundle = by_cable[links.front() / 2];
    bundle.members = links;
    for (const inference::Incidence::Passage passage : incidence.passages(group)) {
      if (const auto residual = gaps.residual_of(passage.flow))
        ++bundle.gaps.try_emplace(passage.flow, *residual).first->second.crossings;
    }
  }
  std::vector<Bundle> bundles;
  for (auto& [cable, bundle] : by_cable) {
    if (bundle.gaps.size() >= kParams.capacity.min_peers) bundles.push_back(std::move(bundle));
  }
  return bundles;
}

// Switches of several speeds, or traces that mislead, leave long gaps all over the fabric.
bool holds_most_long_gaps(const Bundle& bundle, const inference::SerialisationFit& gaps,
                          const FlowTable& table) {
  ptrdiff_t balance = 0;
  for (uint32_t flow = 0; flow < table.flows.size(); ++flow) {
    const auto residual = gaps.residual_of(flow);
    if (residual && residual->us > bundle.excess_us) balance += bundle.gaps.contains(flow) ? 1 : -1;
  }
  return balance > 0;
}

}  // namespace

std::optional<Candidate> slow_member(const Capacities& capacities,
                                     const inference::Incidence& incidence) {
  const inference::SerialisationFit& gaps = capacities.gaps();
  if (gaps.bits() == 0 || gaps.noise().includes_host_time) return std::nullopt;
  std::vector<Bundle> bundles = measured_bundles(gaps, incidence);
  if (bundles.empty()) return std::nullopt;
  const std::optional<double> gbps = capacities.typical_gbps(bundles.front().members.front());
  for (Bundle& bundle : bundles) bundle.fit(capacities.min_fault_us(gbps));
  std::ranges::stable_sort(bundles, std::greater(), &Bundle::log_odds);
  const Bundle& best = bundles.front();
  const double log_odds = incidence.log_prior(best.members.front()) +
                          kParams.capacity.log_prior_of_size + best.log_odds;
  if (log_odds < 0 || !holds_most_long_gaps(best, gaps, incidence.table())) return std::nullopt;

  Candidate c{.finding = {.symptom = Symptom::rate,
                          .cause = Cause::reduced_rate,
                          .confidence = kParams.confidence.model / (1 + std::exp(-log_odds)),
                          .added_delay_us = best.excess_us,
                          .expected_gbps = gbps,
                          .large_packets = true},
              .model_probability = kParams.confidence.model,
              .log_odds = log_odds};
  if (gbps) c.finding.rate_gbps = gaps.bits() / (capacities.time_at(*gbps) + best.excess_us) / 1000;
  size_t slow_flows = 0;
  for (const auto& [flow, gap] : best.gaps) {
    c.flows.push_back(flow);
    slow_flows += gap.residual.us > best.excess_us / 2 ? 1 : 0;
  }
  c.tuples = c.flows.size();
  c.facts.emplace_back(fact::SlowMember{slow_flows, c.tuples, gaps.bits() / 8, best.excess_us});
  std::vector<Suspect>& suspects = c.finding.alternatives;
  for (const Bundle& bundle : bundles) {
    if (bundle.log_odds < best.log_odds - std::log(kParams.confidence.decisive_odds)) break;
    for (const LinkId member : bundle.members) {
      for (const LinkId way : {member, reverse(member)})
        suspects.push_back(Suspect::of_link(*incidence.table().fabric, way));
    }
  }
  for (Suspect& it : suspects)
    it.probability = c.finding.confidence / static_cast<double>(suspects.size());
  c.finding.suspect = suspects.front();
  suspects.erase(suspects.begin());
  return c;
}

}  // namespace graylink::sources
