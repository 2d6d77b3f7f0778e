#include "core/inference/hypothesis.hpp"

#include <algorithm>
#include <cmath>

#include "core/evidence/parameters.hpp"
#include "core/inference/fitter.hpp"

namespace graylink::inference {
namespace {

// A fault with this much gain is felt by most of its flows. So a suspect that shares less than this
// part of its own flows with the fault would leave too many that feel nothing.
constexpr double kClearGain = 25;
constexpr double kMinOverlap = 0.2;

// The trials of one suspect, for comparing many others with it.
class TrialSet {
 public:
  TrialSet(std::span<const Touch> touches, size_t trials)
      : is_traced_(is_traced(touches)), holds_(trials), holds_surely_(trials) {
    for (const Touch& touch : touches) {
      if (holds_[touch.trial]) continue;
      holds_[touch.trial] = true;
      holds_surely_[touch.trial] = touch.is_sure();
    }
  }

  // Of another suspect's trials. Traced flows decide, where both suspects have a few.
  double share_held(std::span<const Touch> touches) const {
    const bool only_traced = is_traced_ && is_traced(touches);
    const std::vector<bool>& held = only_traced ? holds_surely_ : holds_;
    double shared = 0;
    double all = 0;
    for (const Touch& touch : touches) {
      if (only_traced && !touch.is_sure()) continue;
      all += touch.share;
      if (held[touch.trial]) shared += touch.share;
    }
    return shared / all;
  }

 private:
  static bool is_traced(std::span<const Touch> touches) {
    size_t sure = 0;
    return std::ranges::any_of(touches,
                               [&](const Touch& it) { return it.is_sure() && ++sure == 3; });
  }

  bool is_traced_;
  std::vector<bool> holds_;
  std::vector<bool> holds_surely_;
};

}  // namespace

bool Hypothesis::contains(SuspectId suspect) const {
  const auto known = states_.find(suspect);
  return known != states_.end() && known->second.is_faulty;
}

double Hypothesis::score() const {
  double score = cache_.gain();
  for (const Fault& fault : faults_) score += fault.log_prior;
  return score;
}

Hypothesis::SuspectState& Hypothesis::state_of(SuspectId suspect) {
  const auto [entry, is_new] = states_.try_emplace(suspect);
  if (is_new) entry->second = {suspect, incidence_.touches(suspect, model_)};
  return entry->second;
}

std::span<const SuspectId> Hypothesis::twins_of(SuspectId suspect) {
  const std::optional<Shortlisted>& shortlisted = state_of(suspect).shortlisted;
  return shortlisted ? std::span(shortlisted->twins) : std::span<const SuspectId>();
}

void Hypothesis::forget_fits_near(const SuspectState& changed) {
  for (const Touch& touch : changed.touches) {
    if (model_.trials()[touch.trial].surprise == 0) continue;
    for (SuspectState* other : shortlisted_by_trial_[touch.trial]) other->is_fitted = false;
  }
}

void Hypothesis::add(const Fault& fault) {
  faults_.push_back(fault);
  SuspectState& known = state_of(fault.suspect);
  known.is_faulty = true;
  cache_.add(fault, known.touches);
  forget_fits_near(known);
}

void Hypothesis::remove(SuspectId suspect) {
  std::erase_if(faults_, [&](const Fault& fault) { return fault.suspect == suspect; });
  SuspectState& known = state_of(suspect);
  known.is_faulty = false;
  cache_.remove(suspect, known.touches);
  forget_fits_near(known);
}

void Hypothesis::assign(const std::vector<Fault>& faults) {
  const auto same = [](const Fault& a, const Fault& b) {
    return a.suspect == b.suspect && a.magnitude == b.magnitude && a.shape == b.shape;
  };
  absl::flat_hash_map<SuspectId, const Fault*> wanted(faults.size());
  for (const Fault& fault : faults) wanted[fault.suspect] = &fault;
  for (const Fault& held : std::vector(faults_)) {
    const auto other = wanted.find(held.suspect);
    if (other == wanted.end() || !same(*other->second, held)) remove(held.suspect);
  }
  for (const Fault& fault : faults) {
    if (!contains(fault.suspect)) add(fault);
  }
  faults_ = faults;
}

void Hypothesis::find_shortlist() {
  shortlist_.clear();
  shortlisted_by_trial_.clear();
  for (auto& [suspect, known] : states_) known.shortlisted.reset();
  for (Shortlisted& shortlisted : screen(incidence_, model_, hints_)) {
    shortlist_.push_back(shortlisted.suspect);
    SuspectState& known = state_of(shortlisted.suspect);
    known.hope = 0;
    for_each_trial(known.touches, [&](uint32_t trial, std::span<const Touch> touches) {
      const double surprise = model_.trials()[trial].surprise;
      if (surprise == 0) return;
      shortlisted_by_trial_[trial].push_back(&known);
      known.hope += std::log1p(touches.front().share * std::expm1(std::min(surprise, 50.0)));
    });
    known.shortlisted = std::move(shortlisted);
  }
  rescore();
}

void Hypothesis::raise_link_priors(double factor) {
  for (auto& [suspect, known] : states_) {
    if (!known.shortlisted || incidence_.kind_of(suspect) != SuspectKind::link) continue;
    double& log_prior = known.shortlisted->log_prior;
    log_prior = std::min(log_prior + std::log(factor), std::log(kParams.prior.max_with_counters));
    known.is_fitted = false;
  }
}

void Hypothesis::rescore() {
  for (auto& [suspect, known] : states_) known.is_fitted = false;
  cache_.clear();
  for (const Fault& fault : faults_) cache_.add(fault, state_of(fault.suspect).touches);
}

std::vector<SuspectId> Hypothesis::rivals_of(SuspectId suspect) {
  const std::span<const Touch> touches = state_of(suspect).touches;
  std::vector<SuspectId> near;
  std::vector<bool> is_near(incidence_.suspect_count());
  for (const Touch& touch : touches) {
    const auto shortlist = shortlisted_by_trial_.find(touch.trial);
    if (shortlist == shortlisted_by_trial_.end()) continue;
    for (const SuspectState* other : shortlist->second) {
      if (!is_near[other->suspect]) near.push_back(other->suspect);
      is_near[other->suspect] = true;
    }
  }
  std::ranges::sort(near);
  const auto fault = std::ranges::find(faults_, suspect, &Fault::suspect);
  if (fault != faults_.end() && fault->gain >= kClearGain) {
    // A path that is dead does not tell which way, though the two ways share no other trial.
    const std::span<const SuspectId> twins = twins_of(suspect);
    const auto is_way_back = [&](SuspectId other) {
      return incidence_.kind_of(other) == SuspectKind::link &&
             (reverse(other) == suspect || std::ranges::binary_search(twins, reverse(other)));
    };
    const TrialSet own(touches, model_.trials().size());
    std::erase_if(near, [&](SuspectId other) {
      return !is_way_back(other) && own.share_held(state_of(other).touches) < kMinOverlap;
    });
  }
  return near;
}

std::optional<Fault> Hypothesis::fit(SuspectId suspect) {
  SuspectState& known = state_of(suspect);
  if (!known.shortlisted) return std::nullopt;
  if (!std::exchange(known.is_fitted, true))
    known.fit = fit_fault(*known.shortlisted, known.touches, model_, cache_);
  return known.fit;
}

}  // namespace graylink::inference
