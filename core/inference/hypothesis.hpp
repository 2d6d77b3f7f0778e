#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "core/inference/likelihood_cache.hpp"
#include "core/inference/screen.hpp"

namespace graylink::inference {

// A set of faults and its log posterior, kept up to date as faults come and go. Only the trials
// that a shortlisted suspect touches cost anything.
class Hypothesis {
 public:
  Hypothesis(const Model& model, const Incidence& incidence, const Hints& hints)
      : model_(model), incidence_(incidence), hints_(hints), cache_(model) {}

  const std::vector<Fault>& faults() const { return faults_; }
  bool contains(SuspectId suspect) const;
  Effects effects() const { return cache_.effects(); }

  size_t work() const { return cache_.work(); }

  // Against a fabric without faults.
  double score() const;

  void add(const Fault& fault);
  void remove(SuspectId suspect);
  void assign(const std::vector<Fault>& faults);

  // One of these must be called after the model is started or recalibrated.
  void find_shortlist();
  void rescore();

  // Multiplies the prior of each shortlisted link, for the fits to come.
  void raise_link_priors(double factor);

  // The best fault that could be added on this suspect, if it is shortlisted and any would help.
  std::optional<Fault> fit(SuspectId suspect);

  // About the most that a fault on a shortlisted suspect could gain, at no cost.
  double hope_of(SuspectId suspect) { return state_of(suspect).hope; }

  // The suspects that are worth a fit, in order.
  const std::vector<SuspectId>& shortlist() const { return shortlist_; }

  // The shortlisted suspects that could take over some of this one's fault, in order.
  std::vector<SuspectId> rivals_of(SuspectId suspect);

  std::span<const SuspectId> twins_of(SuspectId suspect);

 private:
  struct SuspectState {
    SuspectId suspect = 0;
    std::vector<Touch> touches;
    std::optional<Shortlisted> shortlisted;
    double hope = 0;
    bool is_faulty = false;
    bool is_fitted = false;
    std::optional<Fault> fit;
  };

  SuspectState& state_of(SuspectId suspect);
  void forget_fits_near(const SuspectState& changed);

  const Model& model_;
  const Incidence& incidence_;
  const Hints& hints_;
  LikelihoodCache cache_;
  std::vector<Fault> faults_;
  std::vector<SuspectId> shortlist_;
  absl::node_hash_map<SuspectId, SuspectState> states_;
  absl::flat_hash_map<uint32_t, absl::InlinedVector<SuspectState*, 8>>
      shortlisted_by_trial_;  // by surprising trial
};

}  // namespace graylink::inference
