#include "core/inference/screen.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/evidence/parameters.hpp"

namespace graylink::inference {
namespace {

// A suspect is kept if the bound on its gain comes this near to its prior, since doubts are worth
// reporting.
constexpr double kSlack = 4;
constexpr size_t kShortlistedTwins = 3;
constexpr float kPlainSurprise = 7;  // a fault that one flow shows by itself
constexpr size_t kFlowsToClear = 3;
constexpr size_t kLookAhead = 4;
constexpr float kWideShare = 1.0F / 128;

struct GateSums {
  std::vector<Signal> signals;
  // For groups: what a fault on one unknown link could gain from all trials, and from those that
  // show it only faintly.
  std::vector<float> hidden;
  std::vector<float> faint;
};

template <class Visit>
void for_each_gate(const Incidence& incidence, const Trial& trial, Visit visit) {
  const Flow& flow = incidence.table().flows[trial.flow];
  const auto at_any_stage = [&](Incidence::GateId gate, uint32_t /*stage*/) { visit(gate); };
  if (trial.legs != Trial::Legs::back) incidence.for_each_gate(flow, false, at_any_stage);
  if (trial.legs != Trial::Legs::forward) incidence.for_each_gate(flow, true, at_any_stage);
}

GateSums sum_by_gate(const Incidence& incidence, const Model& model) {
  const size_t gates = incidence.gate_count();
  const LinkId links = incidence.table().fabric->link_count();
  const std::vector<Trial>& trials = model.trials();
  GateSums sums{std::vector<Signal>(gates), std::vector<float>(gates), std::vector<float>(gates)};
  for (size_t id = 0; id < trials.size(); ++id) {
    if (id + kLookAhead < trials.size()) {
      for_each_gate(incidence, trials[id + kLookAhead],
                    [&](Incidence::GateId gate) { __builtin_prefetch(&sums.signals[gate]); });
    }
    const Signal signal = model.signal(id, {});
    for_each_gate(incidence, trials[id],
                  [&](Incidence::GateId gate) { sums.signals[gate].add(signal); });
    if (signal.surprise == 0) continue;
    for_each_gate(incidence, trials[id], [&](Incidence::GateId gate) {
      if (gate < links) return;
      const float gain = std::log1p(incidence.share_of(gate) * std::expm1(signal.surprise));
      sums.hidden[gate] += gain;
      if (signal.surprise < kPlainSurprise) sums.faint[gate] += gain;
    });
  }
  return sums;
}

double gain_bound_of(const Incidence& incidence, std::span<const Incidence::Opening> openings,
                     const GateSums& sums, const Model& model, bool is_lenient) {
  Signal sure;
  size_t traced = 0;
  for (const auto& [gate, share] : openings) {
    if (share <= 0.9F && !is_lenient) continue;
    sure.add(sums.signals[gate]);
    traced += incidence.passages(gate).size();
  }
  if (is_lenient) return sure.surprise > 0 ? std::numeric_limits<double>::max() : 0;
  double gain_bound = sure.surprise > 0 ? std::max(0.0, model.gain_bound(sure)) : 0;
  for (const auto& [gate, share] : openings) {
    // A link whose own flows are all well is not the one in a thousand.
    const bool is_cleared = share < kWideShare && sure.weight > 0 && sure.surprise == 0;
    if (share > 0.9F || is_cleared || share < model.min_share() || sums.signals[gate].surprise == 0)
      continue;
    // Nor is it the one that others show plainly, if its own show nothing like it.
    const bool is_unlike = traced >= kFlowsToClear && sure.surprise < kPlainSurprise / 2;
    const Signal& sum = sums.signals[gate];
    const double cost = model.cost_of_quiet() * incidence.share_of(gate) * sum.unsurprising;
    gain_bound += is_unlike ? std::max(0.0, sums.faint[gate] - cost)
                            : std::max({0.0, sums.hidden[gate] - cost, model.gain_bound(sum)});
  }
  return gain_bound;
}

}  // namespace

std::vector<Shortlisted> screen(const Incidence& incidence, const Model& model,
                                const Hints& hints) {
  if (std::ranges::all_of(model.trials(), [](const Trial& t) { return t.surprise == 0; }))
    return {};
  const GateSums sums = sum_by_gate(incidence, model);
  const LinkId links = incidence.table().fabric->link_count();
  const EcmpGroups& groups = incidence.table().router->groups();
  const double link_prior = incidence.log_prior(0);

  std::vector<Shortlisted> shortlist;
  std::map<std::pair<bool, std::vector<Incidence::Opening>>, std::vector<SuspectId>> untraced;
  std::vector<Incidence::Opening> openings;
  for (SuspectId suspect = 0; suspect < incidence.suspect_count(); ++suspect) {
    if (suspect < links && sums.signals[suspect].surprise == 0 && groups.holding(suspect).empty())
      continue;
    incidence.find_openings(suspect, openings);
    std::erase_if(openings,
                  [&](const auto& opening) { return sums.signals[opening.gate].weight == 0; });
    const double gain_bound =
        gain_bound_of(incidence, openings, sums, model, links <= kSmallFabricLinks);
    if (gain_bound == 0) continue;
    const float widest = std::ranges::max(openings, {}, &Incidence::Opening::share).share;
    if (const auto hint = hints.find(suspect); hint != hints.end()) {
      const double hinted = incidence.log_prior(suspect) + hint->second;
      shortlist.push_back({suspect, std::min(hinted, std::log(kParams.prior.max_with_counters))});
    } else if (widest > 0.9F) {
      if (gain_bound + link_prior > -kSlack)
        shortlist.push_back({suspect, incidence.log_prior(suspect)});
    } else if (gain_bound + link_prior - std::log(widest) > -kSlack) {
      untraced[{suspect < links, openings}].push_back(suspect);
    }
  }

  for (const auto& [key, twins] : untraced) {
    const size_t count = std::min(twins.size(), kShortlistedTwins);
    const double each = std::log(static_cast<double>(twins.size()) / static_cast<double>(count));
    for (const SuspectId suspect : std::span(twins).first(count)) {
      shortlist.push_back({suspect, incidence.log_prior(suspect) + each, twins});
    }
  }
  std::ranges::sort(shortlist, {}, &Shortlisted::suspect);
  return shortlist;
}

}  // namespace graylink::inference
