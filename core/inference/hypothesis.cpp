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

// Golden-section search for the maximum of f between low and high.
template <class F>
double maximise(double low, double high, F f) {
  constexpr double kRatio = std::numbers::phi - 1;
  double left = high - kRatio * (high - low);
  double right = low + kRatio * (high - low);
  double f_left = f(left);
  double f_right = f(right);
  while (high - low > 0.004) {
    if (f_left < f_right) {
      low = std::exchange(left, right);
      right = low + kRatio * (high - low);
      f_left = std::exchange(f_right, f(right));
    } else {
      high = std::exchange(right, left);
      left = high - kRatio * (high - low);
      f_right = std::exchange(f_left, f(left));
    }
  }
  return (low + high) / 2;
}

}  // namespace

Hypothesis::Hypothesis(const Model& model, const Incidence& incidence)
    : model_(model),
      incidence_(incidence),
      sizes_differ_(
          std::ranges::any_of(model.trials(), [](const Trial& t) { return t.size_weight < 0.5; })),
      causes_(model.trials().size()),
      log_likelihoods_(model.trials().size()) {}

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

void Hypothesis::changed(SuspectId suspect) {
  for_each_trial(incidence_.touches(suspect), [&](uint32_t trial, std::span<const Touch>) {
    const double now = log_likelihood(trial, causes_[trial]);
    total_ += now - std::exchange(log_likelihoods_[trial], now);
    for (const SuspectId other : incidence_.suspects(trial)) fits_[other].valid = false;
  });
}

void Hypothesis::refresh() {
  total_ = 0;
  std::vector<bool> is_candidate(incidence_.suspect_count());
  for (uint32_t trial = 0; trial < causes_.size(); ++trial) {
    total_ += log_likelihoods_[trial] = log_likelihood(trial, causes_[trial]);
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
  return model_.excess(trial) > kLeastFitted * model_.floor();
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

std::vector<double> Hypothesis::effects() const {
  std::vector<double> effects(causes_.size());
  for (uint32_t trial = 0; trial < causes_.size(); ++trial) {
    if (causes_[trial].empty()) continue;
    const Outcomes outcomes = outcomes_of<Cause>(causes_[trial]);
    effects[trial] = std::ranges::max(outcomes, {}, [&](const Outcome& o) {
                       return std::log(o.probability) + model_.log_likelihood(trial, o.effect);
                     }).effect;
  }
  return effects;
}

double Hypothesis::gain_of(const Fault& fault) const {
  double gain = 0;
  std::vector<Cause> causes;
  for_each_trial(incidence_.touches(fault.suspect), [&](uint32_t trial, auto touches) {
    causes = causes_[trial];
    const double effect = fault.effect_on(model_.trials()[trial]);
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
  double sum = 0;
  double exposure = 0;
  for_each_trial(incidence_.touches(shape.suspect), [&](uint32_t trial, auto touches) {
    double unexplained = model_.excess(trial);
    for (const Cause& cause : causes_[trial]) unexplained -= cause.share == 1 ? cause.effect : 0;
    double crossings = 0;
    for (const Touch& touch : touches) crossings += touch.share;
    const Trial& t = model_.trials()[trial];
    const double weight = shape.effect_on(t) / shape.magnitude;
    sum += unexplained * static_cast<double>(t.sent);
    exposure += weight * crossings * static_cast<double>(t.sent);
    if (unexplained > least && weight >= 0.5) {
      suggested.push_back(unexplained / (weight * std::max(1.0, crossings)));
    }
  });
  if (suggested.empty()) return {};

  std::ranges::sort(suggested);
  std::vector<double> guesses;
  for (const double guess : {quantile(suggested, 0.5), quantile(suggested, 0.15),
                             quantile(suggested, 0.85), sum / exposure}) {
    const double magnitude = std::max(guess, least);
    const auto close = [&](double other) { return std::abs(std::log(other / magnitude)) < 0.15; };
    if (std::ranges::none_of(guesses, close)) guesses.push_back(magnitude);
  }
  return guesses;
}

std::optional<Fault> Hypothesis::fit_shape(Fault fault) const {
  const auto gain_at = [&](double log_magnitude) {
    Fault moved = fault;
    moved.magnitude = std::exp(log_magnitude);
    return gain_of(moved);
  };
  double best = 0;
  double best_gain = 0;
  for (const double guess : magnitudes_to_try(fault)) {
    const double gain = gain_at(std::log(guess));
    if (gain > best_gain) std::tie(best, best_gain) = std::pair(std::log(guess), gain);
  }
  if (best_gain <= 0) return std::nullopt;

  const double least = std::log(kLeastFitted * model_.floor());
  const double refined = maximise(std::max(least, best - 0.7), best + 0.7, gain_at);
  if (const double gain = gain_at(refined); gain > best_gain) {
    std::tie(best, best_gain) = std::pair(refined, gain);
  }

  // Laplace's approximation integrates over the magnitude: a narrow peak is an unlikely
  // coincidence.
  constexpr double kStep = 0.05;
  const double curvature =
      (2 * best_gain - gain_at(best - kStep) - gain_at(best + kStep)) / (kStep * kStep);
  fault.magnitude = std::exp(best);
  fault.log_error = 1 / std::sqrt(std::max(curvature, 1.0));
  fault.log_prior =
      incidence_.log_prior(fault.suspect) +
      std::log(std::sqrt(2 * std::numbers::pi) * fault.log_error / kLogMagnitudeRange) +
      (fault.size_dependence > 0 ? kLogPriorOfSizeDependence : 0);
  fault.gain = best_gain + fault.log_prior;
  return fault;
}

std::optional<Fault> Hypothesis::fit(SuspectId suspect) {
  CachedFit& cached = fits_[suspect];
  if (cached.valid) return cached.fault;
  cached = {.valid = true};
  for (const double dependence : {0.0, 0.6, 1.0}) {
    if (dependence > 0 && !sizes_differ_) break;
    const auto fault =
        fit_shape({.suspect = suspect, .magnitude = 1, .size_dependence = dependence});
    if (fault && (!cached.fault || fault->gain > cached.fault->gain)) cached.fault = fault;
  }
  return cached.fault;
}

}  // namespace graylink::inference
