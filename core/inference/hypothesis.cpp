#include "core/inference/hypothesis.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <absl/container/inlined_vector.h>

#include "core/statistics.hpp"

namespace graylink::inference {
namespace {

// A fault's magnitude is log-uniform over about four orders of magnitude.
constexpr double kLogMagnitudeRange = 9;
constexpr double kLogPriorOfSizeDependence = -2;

// Effects down to this part of the model's floor are fitted, though they are not findings.
// Otherwise a link that is a little slow would be rounded up to one that is at fault.
constexpr double kLeastFitted = 0.5;

constexpr size_t kMaxOutcomes = 64;

struct Outcome {
  double probability;
  double effect;
};
using Outcomes = absl::InlinedVector<Outcome, 4>;

// The total effects that a flow could feel, as it is pinned to one of the paths that it may take.
template <class Cause>
Outcomes outcomes_of(std::span<const Cause> causes) {
  Outcomes outcomes{{1, 0}};
  for (size_t i = 0; i < causes.size(); ++i) {
    const auto same_stage = [&](const Cause& other) { return other.stage == causes[i].stage; };
    if (std::ranges::any_of(causes.first(i), same_stage)) continue;
    Outcomes next;
    double missed = 1;
    for (const Cause& cause : causes.subspan(i)) {
      if (!same_stage(cause)) continue;
      missed -= cause.share;
      for (const Outcome& o : outcomes) {
        next.push_back({o.probability * cause.share, o.effect + cause.effect});
      }
    }
    for (size_t o = 0; missed > 1e-4 && o < outcomes.size(); ++o) {
      next.push_back({outcomes[o].probability * missed, outcomes[o].effect});
    }
    if (next.size() > kMaxOutcomes) {
      std::ranges::stable_sort(next, std::greater(), &Outcome::probability);
      next.resize(kMaxOutcomes);
    }
    outcomes = std::move(next);
  }
  return outcomes;
}

// Calls visit(trial, touches) once for each trial that a suspect meets.
template <class Visit>
void for_each_trial(std::span<const Touch> touches, Visit visit) {
  while (!touches.empty()) {
    size_t count = 1;
    while (count < touches.size() && touches[count].trial == touches.front().trial) ++count;
    visit(touches.front().trial, touches.first(count));
    touches = touches.subspan(count);
  }
}

}  // namespace

Hypothesis::Hypothesis(const Model& model, const Incidence& incidence)
    : model_(model),
      incidence_(incidence),
      sizes_differ_(
          std::ranges::any_of(model.trials(), [](const Trial& t) { return t.size_weight < 0.5; })),
      causes_(model.trials().size()),
      log_likelihoods_(causes_.size()),
      effects_(causes_.size()),
      excesses_(causes_.size()) {}

bool Hypothesis::contains(SuspectId suspect) const {
  return std::ranges::find(faults_, suspect, &Fault::suspect) != faults_.end();
}

double Hypothesis::score() const {
  double score = total_ + model_.log_prior();
  for (const Fault& fault : faults_) score += fault.log_prior;
  return score;
}

void Hypothesis::add(const Fault& fault) {
  faults_.push_back(fault);
  for (const Touch& touch : incidence_.touches(fault.suspect)) {
    causes_[touch.trial].push_back(
        {fault.suspect, fault.effect_on(model_.trials()[touch.trial]), touch.share, touch.stage});
  }
  changed(fault.suspect);
}

void Hypothesis::remove(SuspectId suspect) {
  const auto is_it = [&](const auto& item) { return item.suspect == suspect; };
  std::erase_if(faults_, is_it);
  for (const Touch& touch : incidence_.touches(suspect)) std::erase_if(causes_[touch.trial], is_it);
  changed(suspect);
}

void Hypothesis::assign(const std::vector<Fault>& faults) {
  for (const Fault& held : std::vector(faults_)) {
    const auto same = [&](const Fault& wanted) {
      return wanted.suspect == held.suspect && wanted.magnitude == held.magnitude &&
             wanted.size_dependence == held.size_dependence;
    };
    if (std::ranges::none_of(faults, same)) remove(held.suspect);
  }
  for (const Fault& fault : faults) {
    if (!contains(fault.suspect)) add(fault);
  }
  faults_ = faults;
}

void Hypothesis::update(uint32_t trial) {
  const double now = log_likelihood(trial, causes_[trial]);
  total_ += now - std::exchange(log_likelihoods_[trial], now);
  effects_[trial] = std::ranges::max(outcomes_of<Cause>(causes_[trial]), {}, [&](const Outcome& o) {
                      return std::log(o.probability) + model_.log_likelihood(trial, o.effect);
                    }).effect;
}

void Hypothesis::changed(SuspectId suspect) {
  for_each_trial(incidence_.touches(suspect), [&](uint32_t trial, std::span<const Touch>) {
    update(trial);
    for (const SuspectId other : incidence_.suspects(trial)) fits_[other].valid = false;
  });
}

void Hypothesis::refresh() {
  std::vector<bool> is_candidate(incidence_.suspect_count());
  for (uint32_t trial = 0; trial < causes_.size(); ++trial) {
    update(trial);
    excesses_[trial] = model_.excess(trial);
    if (!looks_affected(trial)) continue;
    for (const SuspectId suspect : incidence_.suspects(trial)) is_candidate[suspect] = true;
  }
  candidates_.clear();
  for (SuspectId suspect = 0; suspect < is_candidate.size(); ++suspect) {
    if (is_candidate[suspect]) candidates_.push_back(suspect);
  }
  fits_.assign(incidence_.suspect_count(), {});
}

bool Hypothesis::looks_affected(uint32_t trial) const {
  return excesses_[trial] > kLeastFitted * model_.floor();
}

std::vector<SuspectId> Hypothesis::candidates_near(SuspectId suspect) const {
  std::vector<bool> seen(incidence_.suspect_count());
  std::vector<SuspectId> near;
  for (const Touch& touch : incidence_.touches(suspect)) {
    if (!looks_affected(touch.trial)) continue;
    for (const SuspectId other : incidence_.suspects(touch.trial)) {
      if (!seen[other]) near.push_back(other);
      seen[other] = true;
    }
  }
  std::ranges::sort(near);
  return near;
}

double Hypothesis::log_likelihood(uint32_t trial, std::span<const Cause> causes) const {
  if (std::ranges::all_of(causes, [](const Cause& cause) { return cause.share == 1; })) {
    double effect = 0;
    for (const Cause& cause : causes) effect += cause.effect;
    return model_.log_likelihood(trial, effect);
  }
  double total = -std::numeric_limits<double>::infinity();
  for (const Outcome& o : outcomes_of(causes)) {
    total = log_add(total, std::log(o.probability) + model_.log_likelihood(trial, o.effect));
  }
  return total;
}

double Hypothesis::gain_of(const Fault& fault) const {
  double gain = 0;
  std::vector<Cause> causes;
  for_each_trial(incidence_.touches(fault.suspect), [&](uint32_t trial, auto touches) {
    const double effect = fault.effect_on(model_.trials()[trial]);
    if (causes_[trial].empty() && touches.size() == 1) {  // the usual case, and much the cheapest
      const double if_met = model_.log_likelihood(trial, effect) - log_likelihoods_[trial];
      const double share = touches.front().share;
      gain += share == 1 ? if_met : std::log1p(share * std::expm1(std::min(if_met, 700.0)));
      return;
    }
    causes = causes_[trial];
    for (const Touch& touch : touches) {
      causes.push_back({fault.suspect, effect, touch.share, touch.stage});
    }
    gain += log_likelihood(trial, causes) - log_likelihoods_[trial];
  });
  return gain;
}

// The likelihood has a peak for each cluster of unexplained trials. These guesses find the highest.
std::vector<double> Hypothesis::magnitudes_to_try(const Fault& shape) const {
  const double least = kLeastFitted * model_.floor();
  std::vector<double> suggested;
  double covariance = 0;
  double variance = 0;
  for_each_trial(incidence_.touches(shape.suspect), [&](uint32_t trial, auto touches) {
    double crossings = 0;
    for (const Touch& touch : touches) crossings += touch.share;
    const Trial& t = model_.trials()[trial];
    const double weight = shape.effect_on(t) / shape.magnitude;
    // A trial that another fault overexplains must not hide this one.
    const double unexplained = std::max(excesses_[trial] - effects_[trial], -4 * model_.floor());
    covariance += static_cast<double>(t.sent) * weight * crossings * unexplained;
    variance += static_cast<double>(t.sent) * weight * crossings * weight * crossings;
    if (unexplained > least && weight >= 0.5) {
      suggested.push_back(unexplained / (weight * std::max(1.0, crossings)));
    }
  });
  // The least-squares estimate is crude but cheap, and rules out nearly every healthy suspect.
  if (suggested.empty() || covariance < variance * least) return {};

  std::ranges::sort(suggested);
  std::vector<double> guesses;
  for (const double guess : {quantile(suggested, 0.5), quantile(suggested, 0.15),
                             quantile(suggested, 0.85), covariance / variance}) {
    const double magnitude = std::max(guess, least);
    const auto close = [&](double other) { return std::abs(std::log(other / magnitude)) < 0.15; };
    if (std::ranges::none_of(guesses, close)) guesses.push_back(magnitude);
  }
  return guesses;
}

// Climbs to the peak by Newton's method on log(magnitude). Laplace's approximation then integrates
// over the magnitude: a narrow peak is an unlikely coincidence.
Fault Hypothesis::refine(Fault fault, double gain) const {
  constexpr double kStep = 0.03;
  const auto gain_after = [&](double move) {
    Fault moved = fault;
    moved.magnitude *= std::exp(move);
    return gain_of(moved);
  };
  double curvature = 1;
  for (int round = 0; round < 6; ++round) {
    const double above = gain_after(kStep);
    const double below = gain_after(-kStep);
    curvature = std::max((2 * gain - above - below) / (kStep * kStep), 1.0);
    const double furthest_down = std::log(kLeastFitted * model_.floor() / fault.magnitude);
    double move = std::clamp((above - below) / (2 * kStep * curvature), -0.5, 0.5);
    move = std::max(move, furthest_down);
    const auto matters = [&] { return std::abs(move) * std::sqrt(curvature) > 0.1; };
    double reached = gain;
    while (matters() && (reached = gain_after(move)) <= gain) move /= 3;
    if (!matters()) break;
    fault.magnitude *= std::exp(move);
    gain = reached;
  }
  fault.log_error = 1 / std::sqrt(curvature);
  fault.log_prior +=
      incidence_.log_prior(fault.suspect) +
      std::log(std::sqrt(2 * std::numbers::pi) * fault.log_error / kLogMagnitudeRange);
  fault.gain = gain + fault.log_prior;
  return fault;
}

std::optional<Fault> Hypothesis::fit(SuspectId suspect) {
  CachedFit& cached = fits_[suspect];
  if (cached.valid) return cached.fault;
  Fault best;
  for (const double dependence : {0.0, 0.6, 1.0}) {
    if (dependence > 0 && !sizes_differ_) break;
    Fault fault{.suspect = suspect,
                .magnitude = 1,
                .size_dependence = dependence,
                .log_prior = dependence > 0 ? kLogPriorOfSizeDependence : 0};
    for (const double guess : magnitudes_to_try(fault)) {
      fault.magnitude = guess;
      fault.gain = gain_of(fault) + fault.log_prior;
      if (fault.gain > best.gain) best = fault;
    }
  }
  cached = {.valid = true};
  if (best.gain > 0) cached.fault = refine(best, best.gain - best.log_prior);
  return cached.fault;
}

}  // namespace graylink::inference
