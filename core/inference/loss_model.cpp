#include "core/inference/loss_model.hpp"

#include <cmath>
#include <functional>
#include <numbers>

#include "core/evidence/parameters.hpp"
#include "core/inference/densities.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr double kMaxSurprise = 12;

// Among this few links, loss everywhere is a fault on each, and they are named.
constexpr LinkId kTinyFabricLinks = 8;

constexpr double kMaxRate = 0.99999;

constexpr std::array kLossShapes{
    Shape{},
    Shape{.size_dependence = 0.6, .log_prior = -3},
    Shape{.size_dependence = 0.96, .log_prior = -2},  // bit errors, in proportion to size
    Shape{.size_dependence = 1, .log_prior = -2},     // an MTU, or a filter
    Shape{.reach = 0.5, .log_prior = -3},             // a black hole for some 5-tuples
    Shape{.reach = 0.15, .log_prior = -3},
    Shape{.sprayed = true, .log_prior = -1},
    Shape{.size_dependence = 1, .sprayed = true, .log_prior = -3},
};
constexpr std::array kLateShapes{Shape{.sprayed = true},
                                 Shape{.size_dependence = 1, .sprayed = true, .log_prior = -2}};

double effect_of(double rate) {
  return -std::log1p(-std::min(rate, kMaxRate));
}

// The share of a probe's losses that were on the way out, if that is known. Only a later reply
// tells where a probe was lost, so nothing is known of a path that is dead one way or both.
std::optional<double> share_lost_forward(const BySize<Tally>& tallies) {
  const auto& [small, large] = tallies;
  const double forward = small.lost_forward + large.lost_forward;
  const double placed = forward + small.lost_return + large.lost_return;
  const double lost = small.lost + large.lost;
  if (!small.knows_direction || !large.knows_direction || placed < 0.3 * lost) return std::nullopt;
  return placed == 0 ? 0 : forward / placed;
}

// A short run without loss does not prove a perfect fabric.
double background_of(double lost, double crossings) {
  return std::max(
      {lost / crossings,
       std::min(0.5 / crossings, kParams.loss.min_fault / kParams.loss.fault_over_background),
       kParams.loss.min_background});
}

double log_outlier_share_of(double odd, size_t trials) {
  const double share = (odd + 1) / (static_cast<double>(trials) + 1 / kParams.loss.usual_outliers);
  return std::log(std::clamp(share, kParams.loss.min_outliers, kParams.loss.max_outliers));
}

template <class Value>
BySize<float> each(const BySize<Tally>& tallies, Value value) {
  return {static_cast<float>(std::invoke(value, tallies[kSmall])),
          static_cast<float>(std::invoke(value, tallies[kLarge]))};
}

double total(const BySize<float>& values) {
  return double{values[kSmall]} + values[kLarge];
}

}  // namespace

LossModel::LossModel(const Window& window, Events events)
    : Model(window.table().flows.size()),
      events_(events),
      link_count_(window.table().fabric->link_count()) {
  const FlowTable& table = window.table();
  const auto is_wide = [&](GroupId group) { return group >= link_count_; };
  if (events == Events::lost) {
    trials_.reserve(2 * table.flows.size());
    terms_.reserve(2 * table.flows.size());
  }
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const BySize<Tally>& tallies = window[id];
    if (flow.is_timeout()) continue;
    if (events == Events::lost) {
      add_losses(id, flow, tallies);
    } else if (flow.round_trip && !tallies[kSmall].noise().includes_host_time &&
               !tallies[kLarge].noise().includes_host_time &&
               (std::ranges::any_of(flow.forward, is_wide) ||
                std::ranges::any_of(flow.back, is_wide))) {
      add(flow, {id, Trial::Legs::both, each(tallies, &Tally::timed)}, each(tallies, &Tally::late));
    }
  }
  guess_background();
}

// Each round cuts the trials' losses down to what the last guess makes plausible, so that faults
// drop out, unless they are nearly everywhere.
void LossModel::guess_background() {
  std::vector<std::pair<double, double>> lossy;  // lost, and crossings
  double crossings = 1;
  for (size_t i = 0; i < trials_.size(); ++i) {
    const double own = total(trials_[i].weight) * terms_[i].links;
    crossings += own;
    if (total(terms_[i].lost) > 0) lossy.emplace_back(total(terms_[i].lost), own);
  }
  first_guess_ = 1;
  for (int round = 0; round < 6; ++round) {
    double plausible = 0;
    for (const auto& [lost, own] : lossy) {
      const double expected = first_guess_ * own;
      plausible += lost > 2 + 3 * expected + 2 * std::sqrt(expected) ? expected : lost;
    }
    first_guess_ = background_of(plausible, crossings);
  }
}

void LossModel::add_losses(uint32_t id, const Flow& flow, const BySize<Tally>& tallies) {
  using enum Trial::Legs;
  const std::optional<double> out = flow.is_probe() ? share_lost_forward(tallies) : std::nullopt;
  if (!out) {
    add(flow, {id, flow.loses_both_ways() ? both : forward, each(tallies, &Tally::sent)},
        each(tallies, &Tally::lost));
    return;
  }
  const auto lost_out = [&](const Tally& t) {
    return t.lost_forward + *out * (t.lost - t.lost_forward - t.lost_return);
  };
  add(flow, {id, forward, each(tallies, &Tally::sent)}, each(tallies, lost_out));
  // No reply was sent during an outage on the way out, so the way back may have been down as well.
  const double in_outages = total(each(tallies, &Tally::lost_in_outages));
  if (*out == 1 && in_outages > total(each(tallies, &Tally::lost)) / 2) return;
  add(flow, {id, back, each(tallies, [&](const Tally& t) { return t.sent - lost_out(t); })},
      each(tallies, [&](const Tally& t) { return std::max(0.0, t.lost - lost_out(t)); }));
}

void LossModel::add(const Flow& flow, Trial trial, BySize<float> lost) {
  if (total(trial.weight) <= 0) return;
  const size_t links = (trial.legs != Trial::Legs::back ? flow.forward.size() : 0) +
                       (trial.legs != Trial::Legs::forward ? flow.back.size() : 0);
  trial.size_weight = {0, 1};
  add_trial(trial);
  terms_.push_back({lost, static_cast<float>(std::max<size_t>(links, 1))});
}

double LossModel::rate_of(double effect) {
  return effect < 1e-4 ? effect : -std::expm1(-effect);
}

double LossModel::diluted(double effect, double share) const {
  return effect_of(share * rate_of(effect));
}

double LossModel::fit(size_t trial, const Effect& effect) const {
  const BySize<float>& sent = trials_[trial].weight;
  const Terms& terms = terms_[trial];
  const auto part = [&](double packets, double lost, double added) {
    const double rate = std::min(rate_of(background_ * terms.links + added), kMaxRate);
    return log_beta_binomial(packets, lost, kParams.loss.concentration / (1 - rate),
                             kParams.loss.concentration / rate);
  };
  if (effect[kSmall] == effect[kLarge]) return part(total(sent), total(terms.lost), effect[kLarge]);
  return part(sent[kSmall], terms.lost[kSmall], effect[kSmall]) +
         part(sent[kLarge], terms.lost[kLarge], effect[kLarge]);
}

// An outlier's rate may be anything, and is often all or next to nothing. It may differ by size.
double LossModel::outlier_term(size_t trial) const {
  const Terms& terms = terms_[trial];
  if (terms.any_rate == 0) {
    const BySize<float>& sent = trials_[trial].weight;
    const auto at_any_rate = [](double packets, double lost) {
      return log_beta_binomial(packets, lost, 0.2, 0.5);
    };
    terms.any_rate = log_add(at_any_rate(total(sent), total(terms.lost)),
                             at_any_rate(sent[kSmall], terms.lost[kSmall]) +
                                 at_any_rate(sent[kLarge], terms.lost[kLarge])) -
                     std::numbers::ln2;
  }
  return log_outlier_share_ + terms.any_rate;
}

double LossModel::log_likelihood(size_t trial, const Effect& effect) const {
  const double usual = fit(trial, effect);
  return total(terms_[trial].lost) == 0 ? usual : log_add(usual, outlier_term(trial));
}

bool LossModel::is_outlier(size_t trial, const Effect& effect) const {
  const BySize<float>& excess = trials_[trial].excess;
  return total(terms_[trial].lost) > 1 && trials_[trial].surprise > 0 &&
         (excess[kSmall] > effect[kSmall] || excess[kLarge] > effect[kLarge]) &&
         outlier_term(trial) > fit(trial, effect);
}

double LossModel::vote(size_t trial, size_t /*size*/, const Tally& part, double effect) const {
  const double healthy = rate_of(background_ * terms_[trial].links);
  const double faulty = std::min(healthy + rate_of(effect), 0.9);
  const double sent = events_ == Events::lost ? part.sent : part.timed;
  const double lost = events_ == Events::lost ? part.lost : part.late;
  return lost * std::log(faulty / healthy) +
         (sent - lost) * (std::log1p(-faulty) - std::log1p(-healthy));
}

Signal LossModel::signal(size_t trial, const Effect& effect) const {
  const Trial& t = trials_[trial];
  const BySize<float>& lost = terms_[trial].lost;
  double expected = total(t.weight) * background_ * terms_[trial].links;
  double surprise = t.surprise;
  if (effect[kLarge] > 0) {
    expected +=
        t.weight[kSmall] * rate_of(effect[kSmall]) + t.weight[kLarge] * rate_of(effect[kLarge]);
    surprise = std::min(poisson_gain(total(lost), expected), kMaxSurprise);
  }
  return {static_cast<float>(total(t.weight)), static_cast<float>(total(lost) - expected),
          static_cast<float>(surprise),        static_cast<float>(expected),
          surprise > 0 ? 1.0F : 0.0F,          surprise > 0 ? 0.0F : 1.0F};
}

double LossModel::gain_bound(const Signal& sum) const {
  const double lost = sum.excess + sum.expected;
  const double pooled = poisson_gain(lost, sum.expected);
  // Where one flow lost it all, the others should have lost as many.
  return sum.surprising > 1
             ? pooled
             : std::min<double>(
                   pooled, sum.surprise -
                               sum.unsurprising * std::min(2.0, lost / (sum.unsurprising + 1)) / 2);
}

std::span<const Shape> LossModel::shapes() const {
  return events_ == Events::lost ? std::span<const Shape>(kLossShapes) : kLateShapes;
}

double LossModel::floor() const {
  return events_ == Events::late
             ? kParams.loss.min_late_share
             : std::max(kParams.loss.min_fault, kParams.loss.fault_over_background * background_);
}

double LossModel::log_density(double magnitude) const {
  if (events_ == Events::late) return -1;
  const auto& gray = kParams.loss.gray;
  const double gray_width = std::log(gray.to / gray.from);
  return magnitude > gray.from && magnitude < gray.to
             ? std::log(gray.share / gray_width)
             : std::log((1 - gray.share) / (-std::log(kParams.loss.min_fault) - gray_width));
}

void LossModel::set_background(double background) {
  background_ = std::max(background, kParams.loss.min_background);
  for (size_t i = 0; i < trials_.size(); ++i) {
    Trial& trial = trials_[i];
    const BySize<float>& lost = terms_[i].lost;
    const double healthy = background_ * terms_[i].links;
    trial.excess.fill(static_cast<float>(-healthy));
    if (total(lost) == 0) continue;
    double surprise = 0;
    for (const size_t size : {kSmall, kLarge}) {
      const double seen = lost[size] > 0 ? effect_of(lost[size] / (trial.weight[size] + 0.5)) : 0;
      trial.excess[size] = static_cast<float>(seen - healthy);
      surprise += poisson_gain(lost[size], trial.weight[size] * healthy);
    }
    trial.surprise = static_cast<float>(std::min(surprise, kMaxSurprise));
  }
}

void LossModel::start(Start start) {
  log_outlier_share_ = log_outlier_share_of(0, trials_.size());
  set_background(start == Start::most_are_healthy
                     ? first_guess_
                     : std::min(first_guess_, kParams.loss.max_healthy_background) /
                           kParams.loss.fault_over_background);
}

std::function<void()> LossModel::checkpoint() {
  return [this, background = background_, log_share = log_outlier_share_] {
    log_outlier_share_ = log_share;
    set_background(background);
  };
}

// Some tiers are busier than others, and make more packets late.
double LossModel::min_share() const {
  return events_ == Events::late ? kParams.loss.late_over_background * background_ : 0;
}

// Among many links, the few that lose most stand far above the average that they raise.
bool LossModel::needs_both_starts() const {
  return events_ == Events::lost &&
         first_guess_ > kParams.loss.min_fault / kParams.loss.fault_over_background &&
         (link_count_ <= 64 || first_guess_ > kParams.loss.max_healthy_background);
}

Model::Change LossModel::calibrate(const Effects& effects) {
  std::vector<bool> is_affected(trials_.size());
  double odd = 0;
  for (const auto& [trial, effect] : effects) {
    is_affected[trial] = effect[kLarge] > 0;
    if (is_affected[trial] && is_outlier(trial, effect)) ++odd;
  }
  double lost = 0;
  double crossings = 1;
  for (size_t i = 0; i < trials_.size(); ++i) {
    if (is_affected[i]) continue;
    if (trials_[i].surprise > 4 && is_outlier(i, {})) {
      ++odd;
      continue;
    }
    lost += total(terms_[i].lost);
    crossings += total(trials_[i].weight) * terms_[i].links;
  }
  const double background = background_of(lost, crossings);
  const double log_outliers = log_outlier_share_of(odd, trials_.size());
  const double moved = std::abs(std::log(background / background_));
  if (moved < 0.2 && std::abs(log_outliers - log_outlier_share_) < 1) return Change::none;
  log_outlier_share_ = log_outliers;
  if (moved >= 0.2) set_background(background);
  return moved < 0.5 ? Change::slight : Change::large;
}

bool LossModel::loses_everywhere() const {
  return events_ == Events::lost && background_ > kParams.loss.max_healthy_background;
}

double LossModel::log_prior() const {
  if (!loses_everywhere()) return 0;
  return kParams.loss.log_prior_everywhere * (link_count_ > kTinyFabricLinks ? 1 : 10);
}

}  // namespace graylink::inference
