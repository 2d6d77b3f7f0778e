#include "core/inference/cables.hpp"

#include <cmath>

#include "core/statistics.hpp"

namespace graylink::inference {
namespace {

// The standard deviation of the ordinary cables of a tier. A NIC's cable stays within its row.
constexpr double kLeastDeviationUs = 0.03;
constexpr double kMostNicDeviationUs = 0.3;
constexpr double kMostDeviationUs = 0.8;

// Where round trips cannot tell the directions apart, this much each way is all that is excused.
constexpr double kLongestUnsplitUs = 0.6;
constexpr double kSlowestSerialisationUs = 1.4;  // 4 KB at 25 Gb/s

constexpr double kCostOfLong = 4;  // in log odds, against an ordinary cable
constexpr double kCostOfFault = 7;
constexpr double kLeastNoiseUs = 0.1;

constexpr float kCeilingMarginUs = 0.5F;
constexpr double kCreepUsPerSecond = 0.1 / 3600;

constexpr size_t kMostSampled = 1024;

// The delay of a cable each way, and how much of both is its length.
struct Levels {
  double offset = 0;
  double forward = 0;
  double back = 0;
  double cost = 0;
  bool is_ordinary = true;
  double variance = 0;  // of an ordinary offset
};

// Weighted least squares of the flows over one cable on its delay each way.
struct Normals {
  double forward = 0;  // the sums of the weights of the flows that cross each way, and both
  double back = 0;
  double both = 0;
  double forward_sum = 0;  // and of their weighted residuals
  double back_sum = 0;

  Levels at(double offset, double f, double b, double prior_cost) const {
    const double misfit =
        (forward * f * f + 2 * both * f * b + back * b * b) / 2 - forward_sum * f - back_sum * b;
    return {offset, f, b, misfit + prior_cost};
  }

  Normals turned() const { return {back, forward, both, back_sum, forward_sum}; }
  bool splits_directions() const { return both * both < 0.7 * forward * back; }
};

struct Prior {
  double centre = 0;
  double variance = 0;
  double ceiling = 0;
  double least_fault = 0;

  double cost(double offset) const {
    return (offset - centre) * (offset - centre) / (2 * variance);
  }
};

// The best offset given a likelihood of this weight and weighted sum, as an ordinary or a long
// cable.
template <class At>
Levels best_offset(double weight, double sum, const Prior& prior, bool may_be_long, At at) {
  const double precision = weight + 1 / prior.variance;
  const double shrunk = std::min((sum + prior.centre / prior.variance) / precision, prior.ceiling);
  Levels ordinary = at(shrunk, prior.cost(shrunk));
  ordinary.variance = 1 / precision;
  if (!may_be_long || weight <= 0 || sum / weight <= shrunk) return ordinary;
  Levels stretched = at(std::min(sum / weight, prior.ceiling), kCostOfLong);
  stretched.is_ordinary = false;
  return stretched.cost < ordinary.cost ? stretched : ordinary;
}

// With a fault on the forward link, only the flows back tell the cable's length.
std::optional<Levels> with_forward_fault(const Normals& n, const Prior& prior) {
  if (n.forward <= 0) return std::nullopt;
  const Levels levels = best_offset(
      n.back - n.both * n.both / n.forward, n.back_sum - n.both * n.forward_sum / n.forward, prior,
      n.splits_directions(), [&](double offset, double cost) {
        return n.at(offset, (n.forward_sum - n.both * offset) / n.forward, offset,
                    cost + kCostOfFault);
      });
  return levels.forward - levels.offset >= prior.least_fault ? std::optional(levels) : std::nullopt;
}

Levels explain(const Normals& n, Prior prior) {
  if (!n.splits_directions())
    prior.ceiling = std::min(prior.ceiling, prior.centre + kLongestUnsplitUs);
  Levels best = best_offset(
      n.forward + 2 * n.both + n.back, n.forward_sum + n.back_sum, prior, n.splits_directions(),
      [&](double offset, double cost) { return n.at(offset, offset, offset, cost); });
  const auto consider = [&](const Levels& levels) {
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
      consider(n.at(offset, forward, back, 2 * kCostOfFault));
  }
  return best;
}

// Fits one size of packet, a cable at a time, by iteratively reweighted least squares.
class Fit {
 public:
  Fit(const Incidence& incidence, const DelayAnalysis& analysis, size_t size)
      : incidence_(incidence),
        flows_(incidence.table().flows.size()),
        faults_(incidence.table().fabric->link_count()),
        groups_(analysis.model.peer_groups()) {
    const DelayModel& model = analysis.model;
    for (uint32_t id = 0; id < model.trials().size(); ++id) {
      const Trial& trial = model.trials()[id];
      if (trial.weight[size] == 0) continue;
      flows_[trial.flow] = {trial.excess[size],
                            static_cast<float>(model.sampling_variance(id, size)), 0,
                            model.peers_of(id, size)};
      groups_[model.peers_of(id, size)].push_back(trial.flow);
    }
    // A fault on a traced link is fitted again here, since it may be the cable's length. The others
    // are taken as found.
    for (const auto& [trial, effect] : analysis.found.effects) {
      flows_[model.trials()[trial].flow].residual -= static_cast<float>(effect[size]);
    }
    for (const Accusation& accusation : analysis.found.accusations) {
      const Fault& fault = accusation.fault;
      if (fault.suspect >= faults_.size()) continue;
      for (const Incidence::Passage passage : incidence.passages(fault.suspect)) {
        const uint32_t trial = model.trial_of(passage.flow, false);
        if (trial != kNone)
          faults_[fault.suspect] = static_cast<float>(fault.effect_on(model.trials()[trial])[size]);
      }
    }
  }

  bool is_empty() const { return std::ranges::all_of(groups_, &std::vector<uint32_t>::empty); }

  // Recentres each group of peers and weighs its flows. Returns the spread of the largest.
  double reweigh() {
    double scale = 0;
    size_t largest = 0;
    for (const std::vector<uint32_t>& group : groups_) {
      std::vector<double> sample;
      for (size_t i = 0; i < group.size(); i += 1 + group.size() / kMostSampled)
        sample.push_back(flows_[group[i]].residual);
      const Spread spread = spread_of(std::move(sample));
      // What was fitted to a flow hides part of its error.
      const double noise = std::max(1.3 * spread.scale, kLeastNoiseUs);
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

  // Returns nothing if no flow was timed over the cable.
  std::optional<Levels> refit(LinkId link, double offset, const Prior& prior) {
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
    const Levels levels = explain(n, prior);
    for_each_flow(link, [&](Residual& flow, double out, double home) {
      flow.residual -=
          static_cast<float>(out * (levels.forward - forward) + home * (levels.back - back));
    });
    faults_[link] = static_cast<float>(levels.forward - levels.offset);
    faults_[reverse(link)] = static_cast<float>(levels.back - levels.offset);
    return levels;
  }

 private:
  struct Residual {
    float residual = 0;
    float sampling_variance = 0;
    float variance = 0;
    uint32_t group = kNone;
  };

  // Calls visit(flow, whether it crosses the link, whether it crosses the other way).
  template <class Visit>
  void for_each_flow(LinkId link, Visit visit) {
    auto out = incidence_.passages(link);
    auto home = incidence_.passages(reverse(link));
    const auto next = [](auto passages) {
      return passages.empty() ? kNone : uint32_t{passages.front().flow};
    };
    while (!out.empty() || !home.empty()) {
      const uint32_t id = std::min(next(out), next(home));
      const bool goes_out = next(out) == id;
      const bool comes_home = next(home) == id;
      if (flows_[id].group != kNone)
        visit(flows_[id], goes_out ? 1.0 : 0.0, comes_home ? 1.0 : 0.0);
      out = out.subspan(goes_out ? 1 : 0);
      home = home.subspan(comes_home ? 1 : 0);
    }
  }

  const Incidence& incidence_;
  std::vector<Residual> flows_;
  std::vector<float> faults_;  // by link
  std::vector<std::vector<uint32_t>> groups_;
};

size_t tier_of(const Router& router, LinkId link) {
  return std::min<size_t>({router.tier(router.head(link)), router.tier(router.tail(link)), 3});
}

double bounded_variance(double variance, size_t tier) {
  const double most = tier == 0 ? kMostNicDeviationUs : kMostDeviationUs;
  return std::clamp(variance, kLeastDeviationUs * kLeastDeviationUs, most * most);
}

}  // namespace

Cables::Cables(const FlowTable& table, float longest_us)
    : table_(table),
      longest_us_(longest_us),
      cables_(table.fabric->link_count() / 2, {.ceiling_us = longest_us}) {}

bool Cables::learn(const Incidence& incidence, const DelayAnalysis& analysis, int sweeps) {
  const double floor = analysis.model.floor();
  if (!matter_beside(floor)) return false;
  const std::vector<Cable> before = cables_;
  std::vector<bool> has_small(cables_.size());
  for (const size_t size : {kSmall, kLarge}) {
    Fit fit(incidence, analysis, size);
    for (int sweep = 0; sweep < sweeps && !fit.is_empty(); ++sweep) {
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
        const Prior prior{centre, variances[tier],
                          follows_small ? centre + kSlowestSerialisationUs : cable.ceiling_us, 0.8};
        const auto levels = fit.refit(link, cable.offset_us[size], prior);
        if (!levels) continue;
        cable.offset_us[size] = static_cast<float>(levels->offset);
        if (size == kSmall) has_small[id] = true;
        if (sweep == 0 && !follows_small && cable.lessons < kLessonsToSettle) ++cable.lessons;
        if (!levels->is_ordinary) continue;
        squares[tier].first +=
            (levels->offset - centre) * (levels->offset - centre) + levels->variance;
        ++squares[tier].second;
      }
      for (size_t tier = 0; tier < squares.size(); ++tier) {
        const auto [sum, count] = squares[tier];
        if (count > 0) variances[tier] = bounded_variance(sum / count, tier);
      }
    }
  }
  by_flow_.clear();
  return !std::ranges::equal(cables_, before, [&](const Cable& a, const Cable& b) {
    return std::max(std::abs(a.offset_us[kSmall] - b.offset_us[kSmall]),
                    std::abs(a.offset_us[kLarge] - b.offset_us[kLarge])) < floor / 10;
  });
}

void Cables::age(double seconds) {
  for (Cable& cable : cables_) {
    if (cable.lessons < kLessonsToSettle) continue;
    const float length = std::max({cable.offset_us[kSmall], cable.offset_us[kLarge], 0.0F});
    if (cable.lessons == kLessonsToSettle) {
      cable.ceiling_us = std::min(cable.ceiling_us, length + kCeilingMarginUs);
      ++cable.lessons;
    }
    cable.ceiling_us =
        std::min(longest_us_, cable.ceiling_us + static_cast<float>(seconds * kCreepUsPerSecond));
  }
}

std::span<const BySize<float>> Cables::by_flow() {
  while (by_flow_.size() < table_.flows.size()) {
    const Flow& flow = table_.flows[by_flow_.size()];
    BySize<float>& sum = by_flow_.emplace_back();
    for (const Route* route : {&flow.forward, &flow.back}) {
      for (const FanId fan : *route) {
        if (fan / 2 >= cables_.size()) continue;  // which cable it takes is unknown
        for (const size_t size : {kSmall, kLarge}) sum[size] += cables_[fan / 2].offset_us[size];
      }
    }
  }
  return by_flow_;
}

void Cables::restore(size_t cable, BySize<float> offset_us, float ceiling_us) {
  cables_[cable] = {offset_us, ceiling_us, kLessonsToSettle + 1};
  by_flow_.clear();
}

}  // namespace graylink::inference
