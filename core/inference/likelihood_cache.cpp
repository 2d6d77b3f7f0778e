#include "core/inference/likelihood_cache.hpp"

#include <algorithm>
#include <cmath>

#include <absl/container/inlined_vector.h>

namespace graylink::inference {
namespace {

constexpr uint16_t kSelectiveStage = 4096;  // whether a fault picks a flow is a choice of its own

struct Outcome {
  double probability;
  Effect effect;
};
using Outcomes = absl::InlinedVector<Outcome, 8>;

Effect operator+(const Effect& a, const Effect& b) {
  return {a[kSmall] + b[kSmall], a[kLarge] + b[kLarge]};
}

// The total effects that a flow could feel, as it is pinned to one of the paths that it may take.
// Each cause has an effect, a share and a stage. Of those that are all but certain, at most one is
// taken to be missed.
template <class Cause>
Outcomes outcomes_of(std::span<const Cause> causes) {
  constexpr size_t kMax = 48;
  const auto is_sure = [](const Cause& cause) { return cause.share > 0.9F; };
  Outcomes outcomes{{1, {}}};
  for (const Cause& cause : causes) {
    if (!is_sure(cause)) continue;
    const Outcome all_met = outcomes.front();
    for (Outcome& o : outcomes) o = {o.probability * cause.share, o.effect + cause.effect};
    if (cause.share < 1)
      outcomes.push_back({all_met.probability * (1 - cause.share), all_met.effect});
  }

  for (size_t i = 0; i < causes.size(); ++i) {
    const auto is_rival = [&](const Cause& other) {
      return other.stage == causes[i].stage && !is_sure(other);
    };
    if (is_sure(causes[i]) || std::ranges::any_of(causes.first(i), is_rival)) continue;
    Outcomes next;
    double missed = 1;
    for (const Cause& cause : causes.subspan(i)) {
      if (!is_rival(cause)) continue;
      missed -= cause.share;
      for (const Outcome& o : outcomes)
        next.push_back({o.probability * cause.share, o.effect + cause.effect});
    }
    for (const Outcome& o : outcomes)
      next.push_back({o.probability * std::max(missed, 1e-3), o.effect});
    if (next.size() > kMax) {
      std::ranges::stable_sort(next, std::greater(), &Outcome::probability);
      next.resize(kMax);
    }
    outcomes = std::move(next);
  }
  return outcomes;
}

}  // namespace

void LikelihoodCache::clear() {
  slots_.clear();
  loads_.clear();
  gain_ = 0;
}

LikelihoodCache::Load& LikelihoodCache::load_of(uint32_t trial) {
  if (slots_.empty()) slots_.assign(model_.trials().size(), kNone);
  if (slots_[trial] == kNone) {
    slots_[trial] = static_cast<uint32_t>(loads_.size());
    loads_.push_back({trial, model_.log_likelihood(trial, {})});
  }
  return loads_[slots_[trial]];
}

LikelihoodCache::Cause LikelihoodCache::cause_of(const Fault& fault, const Touch& touch) const {
  Cause cause{fault.suspect, fault.effect_on(model_.trials()[touch.trial]), touch.share,
              touch.stage};
  if (fault.shape.sprayed && !touch.is_sure()) {
    for (double& effect : cause.effect) effect = model_.diluted(effect, touch.share);
    cause.share = 1;
  } else if (fault.shape.reach < 1) {
    cause.share *= static_cast<float>(fault.shape.reach);
    cause.stage += kSelectiveStage;
  }
  return cause;
}

// The gain over all outcomes, and the effect of the most probable one.
std::pair<double, Effect> LikelihoodCache::weigh(const Load& load, std::span<const Cause> causes) {
  const Outcomes outcomes = outcomes_of(causes);
  work_ += outcomes.size();
  absl::InlinedVector<double, 8> gains;
  double highest = std::numeric_limits<double>::lowest();
  for (const Outcome& o : outcomes) {
    gains.push_back(
        o.effect == Effect{} ? 0 : model_.log_likelihood(load.trial, o.effect) - load.unaffected);
    highest = std::max(highest, gains.back());
  }
  double sum = 0;
  Outcome best{-1, {}};
  for (size_t i = 0; i < gains.size(); ++i) {
    const double term = outcomes[i].probability * std::exp(gains[i] - highest);
    sum += term;
    if (term > best.probability) best = {term, outcomes[i].effect};
  }
  return {highest + std::log(sum), best.effect};
}

void LikelihoodCache::update(Load& load) {
  gain_ -= load.gain;
  std::tie(load.gain, load.effect) = weigh(load, load.causes);
  gain_ += load.gain;
}

void LikelihoodCache::add(const Fault& fault, std::span<const Touch> all) {
  for_each_trial(all, [&](uint32_t trial, std::span<const Touch> touches) {
    Load& load = load_of(trial);
    for (const Touch& touch : touches) load.causes.push_back(cause_of(fault, touch));
    update(load);
  });
}

void LikelihoodCache::remove(SuspectId suspect, std::span<const Touch> all) {
  for_each_trial(all, [&](uint32_t trial, std::span<const Touch>) {
    Load& load = load_of(trial);
    load.causes.erase(std::ranges::remove(load.causes, suspect, &Cause::suspect).begin(),
                      load.causes.end());
    update(load);
  });
}

double LikelihoodCache::gain_from(const Fault& fault, std::span<const Touch> touches) {
  const Load& load = load_of(touches.front().trial);
  if (load.causes.empty() && touches.size() == 1) {  // the usual case, and much the cheapest
    ++work_;
    const Cause cause = cause_of(fault, touches.front());
    const double if_met = model_.log_likelihood(load.trial, cause.effect) - load.unaffected;
    if (cause.share == 1) return if_met;
    return if_met > 30 ? if_met + std::log(cause.share)
                       : std::log(1 + cause.share * (std::exp(if_met) - 1));
  }
  absl::InlinedVector<Cause, 8> causes(load.causes.begin(), load.causes.end());
  for (const Touch& touch : touches) causes.push_back(cause_of(fault, touch));
  return weigh(load, causes).first - load.gain;
}

Effect LikelihoodCache::effect_on(uint32_t trial) {
  ++work_;
  return slots_.empty() || slots_[trial] == kNone ? Effect{} : loads_[slots_[trial]].effect;
}

Effects LikelihoodCache::effects() const {
  Effects effects;
  for (const Load& load : loads_) {
    if (load.effect[kLarge] > 0) effects[load.trial] = load.effect;
  }
  return effects;
}

}  // namespace graylink::inference
