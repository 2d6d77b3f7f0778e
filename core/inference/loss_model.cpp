#include "core/inference/loss_model.hpp"

#include <cmath>

#include "core/statistics.hpp"

namespace graylink::inference {
namespace {

// Flows over one lossy link see rates that differ by 1/sqrt(this), as loss comes in bursts.
constexpr double kConcentration = 6;
constexpr double kOddFlow = 1e-3;
constexpr double kWrongPath = 5e-3;

constexpr double kLeastBackground = 1e-7;
constexpr double kMostHealthyBackground = 1e-3;
// Loss everywhere is as improbable as a fault or two. In a fabric of a few links it is just that,
// and they are named.
constexpr double kLogPriorOfLossEverywhere = -12;
constexpr LinkId kFewLinks = 8;

constexpr double kLeastFault = 5e-5;
constexpr double kFaultOverBackground = 5;
constexpr double kMostRate = 0.99999;

// log(Γ(x + n) / Γ(x)). Most calls have x far above n, where one logarithm is as good to 1e-4.
double log_rising(double x, double n) {
  if (n == 0) return 0;
  return n * n * n < 2e-3 * x * x ? n * std::log(x + (n - 1) / 2)
                                  : std::lgamma(x + n) - std::lgamma(x);
}

// Without the binomial coefficient, which is the same under every hypothesis.
double log_beta_binomial(const Trial& trial, double a, double b) {
  const auto lost = static_cast<double>(trial.lost);
  const auto delivered = static_cast<double>(trial.sent - trial.lost);
  return log_rising(a, lost) + log_rising(b, a) - log_rising(b + delivered, a + lost);
}

double effect_of(double rate) {
  return -std::log1p(-std::min(rate, kMostRate));
}

// Whether a probe's losses can be split by direction. The last few of a run cannot, because no
// later reply tells of them, and are left out. If most cannot, the path is dead one way or both.
bool splits_by_direction(const Sums& tally) {
  const uint64_t placed = tally.lost_forward + tally.lost_return;
  return tally.knows_direction && tally.lost < tally.sent &&
         tally.lost - placed <= std::max<uint64_t>(2, placed);
}

}  // namespace

LossModel::LossModel(const FlowTable& table) : link_count_(table.fabric.link_count()) {
  const uint32_t largest = table.largest_size();
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const Sums& tally = flow.tally;
    const double large = flow.size == 0 || flow.size > largest / 2 ? 1 : 0;
    using enum Trial::Legs;
    if (flow.kind == Observation::Kind::flow) {
      add_trial(table, {id, forward, tally.sent, tally.lost, large});
    } else if (splits_by_direction(tally)) {
      const uint64_t answered = tally.sent - tally.lost + tally.lost_return;
      add_trial(table, {id, forward, answered + tally.lost_forward, tally.lost_forward, large});
      add_trial(table, {id, back, answered, tally.lost_return, large});
    } else {
      add_trial(table, {id, both, tally.sent, tally.lost, large});
    }
  }
}

void LossModel::add_trial(const FlowTable& table, const Trial& trial) {
  if (trial.sent == 0) return;
  const Flow& flow = table.flows[trial.flow];
  const size_t links = (trial.legs != Trial::Legs::back ? length(table.routes[flow.forward]) : 0) +
                       (trial.legs != Trial::Legs::forward ? length(table.routes[flow.back]) : 0);
  trials_.push_back(trial);
  // An outlier's rate may be anything, and is often all or next to nothing.
  terms_.push_back({.links = static_cast<double>(std::max<size_t>(links, 1)),
                    .odd = std::log(kOddFlow) + log_beta_binomial(trial, 0.2, 0.5)});
}

double LossModel::rate_of(double effect) {
  return -std::expm1(-effect);
}

double LossModel::fit(size_t trial, double effect) const {
  const double rate = std::min(rate_of(background_ * terms_[trial].links + effect), kMostRate);
  return log_beta_binomial(trials_[trial], kConcentration / (1 - rate), kConcentration / rate);
}

double LossModel::log_likelihood(size_t trial, double effect) const {
  const Terms& terms = terms_[trial];
  if (effect == 0) return log_add(terms.unaffected, terms.odd);
  static const double wrong_path = std::log(kWrongPath);
  static const double right_path = std::log1p(-kWrongPath);
  return log_add(log_add(right_path + fit(trial, effect), wrong_path + terms.unaffected),
                 terms.odd);
}

double LossModel::excess(size_t trial) const {
  const Trial& t = trials_[trial];
  return effect_of(static_cast<double>(t.lost) / static_cast<double>(t.sent)) -
         background_ * terms_[trial].links;
}

bool LossModel::is_odd(size_t trial, double effect) const {
  return trials_[trial].lost > 1 && excess(trial) > effect &&
         terms_[trial].odd > fit(trial, effect);
}

double LossModel::floor() const {
  return std::max(kLeastFault, kFaultOverBackground * background_);
}

void LossModel::set_background(double background) {
  background_ = std::max(background, kLeastBackground);
  for (size_t i = 0; i < trials_.size(); ++i) terms_[i].unaffected = fit(i, 0);
}

void LossModel::start(Start start) {
  double lost = 0;
  double crossings = 1;
  for (size_t i = 0; i < trials_.size(); ++i) {
    lost += static_cast<double>(trials_[i].lost);
    crossings += static_cast<double>(trials_[i].sent) * terms_[i].links;
  }
  const double pooled = lost / crossings;
  set_background(start == Start::most_are_healthy
                     ? pooled
                     : std::min(pooled, kMostHealthyBackground) / kFaultOverBackground);
}

// Among many links, the few that lose most stand far above the average that they raise.
bool LossModel::needs_both_starts() const {
  return link_count_ <= 64;
}

bool LossModel::calibrate(std::span<const double> effects) {
  double lost = 0;
  double crossings = 1;
  for (size_t i = 0; i < trials_.size(); ++i) {
    if (effects[i] > 0 || is_odd(i, 0)) continue;
    lost += static_cast<double>(trials_[i].lost);
    crossings += static_cast<double>(trials_[i].sent) * terms_[i].links;
  }
  const double before = background_;
  // A short run without loss does not prove a perfect fabric.
  set_background(std::max(lost / crossings, std::min(0.5 / crossings, kLeastFault)));
  return std::abs(std::log(background_ / before)) > 0.2;
}

bool LossModel::loses_everywhere() const {
  return background_ > kMostHealthyBackground;
}

double LossModel::log_prior() const {
  if (!loses_everywhere()) return 0;
  return kLogPriorOfLossEverywhere * (link_count_ > kFewLinks ? 1 : 10);
}

}  // namespace graylink::inference
