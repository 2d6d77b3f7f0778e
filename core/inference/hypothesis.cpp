#include "core/inference/hypothesis.hpp"

#include <algorithm>

#include "core/inference/fitter.hpp"

namespace graylink::inference {
namespace {

// A fault with this much gain is felt by most of its flows. So a suspect that shares less than this
// part of its own flows with the fault would leave too many that feel nothing.
constexpr double kClearGain = 25;
constexpr double kLeastOverlap = 0.2;

// Traced flows decide, where both suspects have a few.
double share_within(std::span<const Touch> own, std::span<const Touch> other) {
  const auto is_traced = [](std::span<const Touch> touches) {
    return std::ranges::count_if(touches, &Touch::is_sure) >= 3;
  };
  const bool only_traced = is_traced(own) && is_traced(other);
  double shared = 0;
  double all = 0;
  for (const Touch& touch : own) {
    if (only_traced && !touch.is_sure()) continue;
    all += touch.share;
    const auto same = std::ranges::lower_bound(other, touch.trial, {}, &Touch::trial);
    if (same != other.end() && same->trial == touch.trial && (same->is_sure() || !only_traced))
      shared += touch.share;
  }
  return shared / all;
}

}  // namespace

bool Hypothesis::contains(SuspectId suspect) const {
  return std::ranges::find(faults_, suspect, &Fault::suspect) != faults_.end();
}

double Hypothesis::score() const {
  double score = burden_.gain();
  for (const Fault& fault : faults_) score += fault.log_prior;
  return score;
}

Hypothesis::Dossier& Hypothesis::dossier(SuspectId suspect) {
  const auto [entry, is_new] = dossiers_.try_emplace(suspect);
  if (is_new) entry->second = {suspect, incidence_.touches(suspect, model_)};
  return entry->second;
}

std::span<const SuspectId> Hypothesis::twins_of(SuspectId suspect) {
  const std::optional<Lead>& lead = dossier(suspect).lead;
  return lead ? std::span(lead->twins) : std::span<const SuspectId>();
}

void Hypothesis::forget_fits_near(const Dossier& changed) {
  for (const Touch& touch : changed.touches) {
    if (model_.trials()[touch.trial].surprise == 0) continue;
    for (Dossier* other : leads_of_[touch.trial]) other->is_fitted = false;
  }
}

void Hypothesis::add(const Fault& fault) {
  faults_.push_back(fault);
  const Dossier& known = dossier(fault.suspect);
  burden_.add(fault, known.touches);
  forget_fits_near(known);
}

void Hypothesis::remove(SuspectId suspect) {
  std::erase_if(faults_, [&](const Fault& fault) { return fault.suspect == suspect; });
  const Dossier& known = dossier(suspect);
  burden_.remove(suspect, known.touches);
  forget_fits_near(known);
}

void Hypothesis::assign(const std::vector<Fault>& faults) {
  for (const Fault& held : std::vector(faults_)) {
    const auto same = [&](const Fault& wanted) {
      return wanted.suspect == held.suspect && wanted.magnitude == held.magnitude &&
             wanted.shape == held.shape;
    };
    if (std::ranges::none_of(faults, same)) remove(held.suspect);
  }
  for (const Fault& fault : faults) {
    if (!contains(fault.suspect)) add(fault);
  }
  faults_ = faults;
}

void Hypothesis::find_leads() {
  leads_.clear();
  leads_of_.clear();
  for (auto& [suspect, known] : dossiers_) known.lead.reset();
  for (Lead& lead : screen(incidence_, model_, hints_)) {
    leads_.push_back(lead.suspect);
    Dossier& known = dossier(lead.suspect);
    for_each_trial(known.touches, [&](uint32_t trial, std::span<const Touch>) {
      if (model_.trials()[trial].surprise > 0) leads_of_[trial].push_back(&known);
    });
    known.lead = std::move(lead);
  }
  rescore();
}

void Hypothesis::rescore() {
  for (auto& [suspect, known] : dossiers_) known.is_fitted = false;
  burden_.clear();
  for (const Fault& fault : faults_) burden_.add(fault, dossier(fault.suspect).touches);
}

std::vector<SuspectId> Hypothesis::rivals_of(SuspectId suspect) {
  const std::span<const Touch> touches = dossier(suspect).touches;
  std::vector<SuspectId> near;
  for (const Touch& touch : touches) {
    const auto leads = leads_of_.find(touch.trial);
    if (leads == leads_of_.end()) continue;
    for (const Dossier* other : leads->second) near.push_back(other->suspect);
  }
  std::ranges::sort(near);
  near.erase(std::ranges::unique(near).begin(), near.end());
  const auto fault = std::ranges::find(faults_, suspect, &Fault::suspect);
  if (fault != faults_.end() && fault->gain >= kClearGain) {
    // A path that is dead does not tell which way, though the two ways share no other trial.
    const std::span<const SuspectId> twins = twins_of(suspect);
    const auto is_way_back = [&](SuspectId other) {
      return incidence_.kind_of(other) == SuspectKind::link &&
             (reverse(other) == suspect || std::ranges::binary_search(twins, reverse(other)));
    };
    std::erase_if(near, [&](SuspectId other) {
      return !is_way_back(other) && share_within(dossier(other).touches, touches) < kLeastOverlap;
    });
  }
  return near;
}

std::optional<Fault> Hypothesis::fit(SuspectId suspect) {
  Dossier& known = dossier(suspect);
  if (!known.lead) return std::nullopt;
  if (!std::exchange(known.is_fitted, true))
    known.fit = fit_fault(*known.lead, known.touches, model_, burden_);
  return known.fit;
}

}  // namespace graylink::inference
