#include "core/inference/cables.hpp"

#include <algorithm>
#include <cmath>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

size_t tier_of(const Router& router, LinkId link) {
  return std::min<size_t>({router.tier(router.head(link)), router.tier(router.tail(link)), 3});
}

double bounded_variance(double variance, size_t tier) {
  const double most =
      tier == 0 ? kParams.cables.max_nic_deviation_us : kParams.cables.max_deviation_us;
  return std::clamp(variance, kParams.cables.min_deviation_us * kParams.cables.min_deviation_us,
                    most * most);
}

}  // namespace

Cables::Cables(const FlowTable& table, float longest_us)
    : table_(table),
      longest_us_(longest_us),
      cables_(table.fabric->link_count() / 2, {.ceiling_us = longest_us}) {}

void Cables::sweep(CableFit& fit, size_t size, std::vector<bool>& has_small) {
  const double scale = fit.reweigh();
  std::array<double, 4>& variances = tier_variance_[size];
  std::array<std::pair<double, double>, 4> squares{};  // their sum and number
  for (size_t id = 0; id < cables_.size(); ++id) {
    Cable& cable = cables_[id];
    const auto link = static_cast<LinkId>(2 * id);
    const size_t tier = tier_of(*table_.router, link);
    if (variances[tier] == 0) variances[tier] = bounded_variance(scale * scale / 6, tier);
    // A large packet crosses the same length, and a slower cable takes longer over it.
    const bool follows_small = size == kLarge && has_small[id];
    const double centre = follows_small ? cable.offset_us[kSmall] : 0;
    const double ceiling =
        follows_small ? centre + kParams.cables.max_serialisation_us : cable.ceiling_us;
    const auto levels =
        fit.refit(link, cable.offset_us[size],
                  {centre, variances[tier], ceiling, kParams.cables.min_asymmetry_us});
    if (!levels) continue;
    cable.offset_us[size] = static_cast<float>(levels->offset);
    cable.is_fitted = true;
    if (size == kSmall) has_small[id] = true;
    if (!levels->is_ordinary) continue;
    squares[tier].first += (levels->offset - centre) * (levels->offset - centre) + levels->variance;
    ++squares[tier].second;
  }
  for (size_t tier = 0; tier < squares.size(); ++tier) {
    const auto [sum, count] = squares[tier];
    if (count > 0) variances[tier] = bounded_variance(sum / count, tier);
  }
}

// Every round trip that leaves a leaf also enters it. So if all its uplinks are long, their length
// fits as well in one direction, as faults, and no refit of one cable finds the way out. It is
// believed to be length in a fabric that has other long cables.
void Cables::even_out(CableFit& fit, std::span<const LinkId> links) const {
  std::vector<double> faults;
  for (const LinkId link : links) {
    if (fit.fault_on(link) < kParams.cables.min_asymmetry_us) return;
    faults.push_back(fit.fault_on(link));
  }
  const double each_way = median(std::move(faults)) / 2;
  const auto has_room = [&](LinkId link) { return each_way <= cables_[link / 2].ceiling_us; };
  const auto is_as_long = [&](const Cable& other) {
    return other.offset_us[kSmall] > each_way / 2;
  };
  if (!std::ranges::all_of(links, has_room) || std::ranges::none_of(cables_, is_as_long)) return;
  for (const LinkId link : links) fit.move_back(link, each_way);
}

void Cables::even_out_leaves(CableFit& fit) const {
  const Router& router = *table_.router;
  for (NodeId leaf = 0; leaf < table_.fabric->nodes().size(); ++leaf) {
    if (router.tier(leaf) != 1) continue;
    std::vector<LinkId> links;
    std::ranges::copy_if(table_.fabric->links_from(leaf), std::back_inserter(links),
                         [&](LinkId link) { return router.joins_switches(link); });
    if (links.size() < 2) continue;
    even_out(fit, links);
    for (LinkId& link : links) link = reverse(link);
    even_out(fit, links);
  }
}

bool Cables::learn(const Incidence& incidence, const DelayAnalysis& analysis, int sweeps,
                   CableFit::FaultyFlows faulty) {
  const double floor = analysis.model.floor();
  if (!matter_beside(floor)) return false;
  const std::vector<Cable> before = cables_;
  std::vector<bool> has_small(cables_.size());
  for (const size_t size : {kSmall, kLarge}) {
    CableFit fit(incidence, analysis, size, faulty);
    for (int done = 0; done < sweeps && !fit.is_empty(); ++done) {
      if (done > 0) even_out_leaves(fit);
      sweep(fit, size, has_small);
    }
  }
  for (Cable& cable : cables_) {
    if (std::exchange(cable.is_fitted, false) && cable.fits < kFitsToSettle) ++cable.fits;
  }
  by_flow_.clear();
  return !std::ranges::equal(cables_, before, [&](const Cable& a, const Cable& b) {
    return std::max(std::abs(a.offset_us[kSmall] - b.offset_us[kSmall]),
                    std::abs(a.offset_us[kLarge] - b.offset_us[kLarge])) < floor / 10;
  });
}

void Cables::age(double seconds) {
  for (Cable& cable : cables_) {
    if (cable.slow_s > 0) cable.slow_s += static_cast<float>(seconds);
    if (cable.fits < kFitsToSettle) continue;
    const float length = std::max({cable.offset_us[kSmall], cable.offset_us[kLarge], 0.0F});
    if (cable.fits == kFitsToSettle) {
      cable.ceiling_us = std::min(cable.ceiling_us, length + kParams.cables.ceiling_margin_us);
      ++cable.fits;
    }
    cable.ceiling_us = std::min(
        longest_us_,
        cable.ceiling_us + static_cast<float>(seconds * kParams.cables.creep_us_per_hour / 3600));
  }
}

void Cables::note_sending(size_t cable, float us, bool is_slower) {
  Cable& it = cables_[cable];
  if (is_slower && it.slow_s < kParams.capacity.slow_becomes_usual_s) {
    it.slow_s = std::max(it.slow_s, 1.0F);
    return;
  }
  it.sending_us =
      is_slower ? us : std::lerp(it.sending_us.value_or(us), us, kParams.capacity.weight_of_news);
  it.slow_s = 0;
}

CableDelays Cables::by_flow() {
  while (by_flow_.size() < table_.flows.size()) {
    const Flow& flow = table_.flows[by_flow_.size()];
    BySize<float>& sum = by_flow_.emplace_back();
    for (const Route* route : {&flow.forward, &flow.back}) {
      for (const GroupId group : *route) {
        if (group / 2 >= cables_.size()) continue;  // which cable it takes is unknown
        for (const size_t size : {kSmall, kLarge}) sum[size] += cables_[group / 2].offset_us[size];
      }
    }
  }
  return by_flow_;
}

void Cables::restore(size_t cable, BySize<float> offset_us, float ceiling_us,
                     std::optional<float> sending_us) {
  cables_[cable] = {.offset_us = offset_us,
                    .ceiling_us = ceiling_us,
                    .sending_us = sending_us,
                    .fits = kFitsToSettle + 1};
  by_flow_.clear();
}

}  // namespace graylink::inference
