#include "core/inference/cable_fit.hpp"

#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr size_t kCableFitSample = 1024;

// Weighted least squares of the flows over one cable on its delay each way.
struct Normals {
  double forward = 0;  // the sums of the weights of the flows that cross each way, and both
  double back = 0;
  double both = 0;
  double forward_sum = 0;  // and of their weighted residuals
  double back_sum = 0;

  CableLevels at(double offset, double f, double b, double prior_cost) const {
    const double misfit =
        (forward * f * f + 2 * both * f * b + back * b * b) / 2 - forward_sum * f - back_sum * b;
    return {offset, f, b, misfit + prior_cost};
  }

  Normals turned() const { return {back, forward, both, back_sum, forward_sum}; }
  bool splits_directions() const { return both * both < 0.7 * forward * back; }
};

// The best offset given a likelihood of this weight and weighted sum, as an ordinary or a long
// cable.
template <class At>
CableLevels best_offset(double weight, double sum, const CablePrior& prior, bool may_be_long,
                        At at) {
  const double precision = weight + 1 / prior.variance;
  const double shrunk = std::min((sum + prior.centre / prior.variance) / precision, prior.ceiling);
  CableLevels ordinary = at(shrunk, prior.cost(shrunk));
  ordinary.variance = 1 / precision;
  if (!may_be_long || weight <= 0 || sum / weight <= shrunk) return ordinary;
  CableLevels stretched = at(std::min(sum / weight, prior.ceiling), kParams.cables.log_odds_long);
  stretched.is_ordinary = false;
  return stretched.cost < ordinary.cost ? stretched : ordinary;
}

// With a fault on the forward link, only the flows back tell the cable's length.
std::optional<CableLevels> with_forward_fault(const Normals& n, const CablePrior& prior) {
  if (n.forward <= 0) return std::nullopt;
  const CableLevels levels = best_offset(
      n.back - n.both * n.both / n.forward, n.back_sum - n.both * n.forward_sum / n.forward, prior,
      n.splits_directions(), [&](double offset, double cost) {
        return n.at(offset, (n.forward_sum - n.both * offset) / n.forward, offset,
                    cost + kParams.cables.log_odds_fault);
      });
  return levels.forward - levels.offset >= prior.least_fault ? std::optional(levels) : std::nullopt;
}

CableLevels explain(const Normals& n, CablePrior prior) {
  if (!n.splits_directions())
    prior.ceiling = std::min(prior.ceiling, prior.centre + kParams.cables.max_unsplit_us);
  CableLevels best = best_offset(
      n.forward + 2 * n.both + n.back, n.forward_sum + n.back_sum, prior, n.splits_directions(),
      [&](double offset, double cost) { return n.at(offset, offset, offset, cost); });
  const auto consider = [&](const CableLevels& levels) {
    if (levels.cost < best.cost) best = levels;
  };
  if (const auto faulty = with_forward_fault(n, prior)) consider(*faulty);
  if (auto faulty = with_forward_fault(n.turned(), prior)) {
    std::swap(faulty->forward, faulty->back);
    consider(*faulty);
  }
  if (n.splits_directions()) {
    const double determinant = n.forward * n.back - n.both * n.both;
    const double forward = (n.forward_sum * n.back - n.back_sum * n.both) / determinant;
    const double back = (n.back_sum * n.forward - n.forward_sum * n.both) / determinant;
    const double offset = std::min(prior.centre, prior.ceiling);
    if (std::min(forward, back) - offset >= prior.least_fault)
      consider(n.at(offset, forward, back, 2 * kParams.cables.log_odds_fault));
  }
  return best;
}

}  // namespace

CableFit::CableFit(const Incidence& incidence, const DelayAnalysis& analysis, size_t size,
                   FaultyFlows faulty)
    : incidence_(incidence),
      flows_(incidence.table().flows.size()),
      faults_(incidence.table().fabric->link_count()),
      groups_(analysis.model.peer_groups()) {
  const DelayModel& model = analysis.model;
  std::vector<float> all_faults(flows_.size());
  for (const auto& [trial, effect] : analysis.found.effects)
    all_faults[model.trials()[trial].flow] += static_cast<float>(effect[size]);
  std::vector<float> taken_as_found = all_faults;
  for (const FaultEstimate& estimate : analysis.found.estimates) {
    const Fault& fault = estimate.fault;
    if (fault.suspect >= faults_.size()) continue;
    for (const Incidence::Passage passage : incidence.passages(fault.suspect)) {
      const uint32_t trial = model.trial_of(passage.flow, false);
      if (trial == kNone) continue;
      faults_[fault.suspect] = static_cast<float>(fault.effect_on(model.trials()[trial])[size]);
      taken_as_found[passage.flow] -= faults_[fault.suspect];
    }
  }
  for (uint32_t id = 0; id < model.trials().size(); ++id) {
    const Trial& trial = model.trials()[id];
    if (trial.weight[size] == 0) continue;
    if (faulty == FaultyFlows::are_left_out &&
        taken_as_found[trial.flow] > kParams.cables.min_noise_us)
      continue;
    flows_[trial.flow] = {trial.excess[size] - all_faults[trial.flow],
                          static_cast<float>(model.sampling_variance(id, size)), 0,
                          model.peers_of(id, size)};
    groups_[model.peers_of(id, size)].push_back(trial.flow);
  }
}

bool CableFit::is_empty() const {
  return std::ranges::all_of(groups_, &std::vector<uint32_t>::empty);
}

double CableFit::reweigh() {
  double scale = 0;
  size_t largest = 0;
  for (const std::vector<uint32_t>& group : groups_) {
    std::vector<double> sample;
    for (size_t i = 0; i < group.size(); i += 1 + group.size() / kCableFitSample)
      sample.push_back(flows_[group[i]].residual);
    const Spread spread = spread_of(std::move(sample));
    // What was fitted to a flow hides part of its error.
    const double noise = std::max(1.3 * spread.scale, kParams.cables.min_noise_us);
    for (const uint32_t id : group) {
      Residual& flow = flows_[id];
      flow.residual -= static_cast<float>(spread.centre);
      flow.variance = static_cast<float>(noise * noise) + flow.sampling_variance;
    }
    if (group.size() > largest) scale = spread.scale;
    largest = std::max(largest, group.size());
  }
  return scale;
}

void CableFit::move_back(LinkId link, double delay_us) {
  faults_[link] -= static_cast<float>(delay_us);
  faults_[reverse(link)] += static_cast<float>(delay_us);
}

// Calls visit(flow, whether it crosses the link, whether it crosses the other way).
template <class Visit>
void CableFit::for_each_flow(LinkId link, Visit visit) {
  auto out = incidence_.passages(link);
  auto home = incidence_.passages(reverse(link));
  const auto next = [](auto passages) {
    return passages.empty() ? kNone : uint32_t{passages.front().flow};
  };
  while (!out.empty() || !home.empty()) {
    const uint32_t id = std::min(next(out), next(home));
    const bool goes_out = next(out) == id;
    const bool comes_home = next(home) == id;
    if (flows_[id].group != kNone) visit(flows_[id], goes_out ? 1.0 : 0.0, comes_home ? 1.0 : 0.0);
    out = out.subspan(goes_out ? 1 : 0);
    home = home.subspan(comes_home ? 1 : 0);
  }
}

std::optional<CableLevels> CableFit::refit(LinkId link, double offset, const CablePrior& prior) {
  const double forward = offset + faults_[link];
  const double back = offset + faults_[reverse(link)];
  Normals n;
  for_each_flow(link, [&](const Residual& flow, double out, double home) {
    const double weight = 5 / (4 * flow.variance + flow.residual * flow.residual);  // Student's
    const double value = flow.residual + out * forward + home * back;
    n.forward += weight * out;
    n.back += weight * home;
    n.both += weight * out * home;
    n.forward_sum += weight * out * value;
    n.back_sum += weight * home * value;
  });
  if (n.forward + n.back == 0) return std::nullopt;
  const CableLevels levels = explain(n, prior);
  for_each_flow(link, [&](Residual& flow, double out, double home) {
    flow.residual -=
        static_cast<float>(out * (levels.forward - forward) + home * (levels.back - back));
  });
  faults_[link] = static_cast<float>(levels.forward - levels.offset);
  faults_[reverse(link)] = static_cast<float>(levels.back - levels.offset);
  return levels;
}

}  // namespace graylink::inference
