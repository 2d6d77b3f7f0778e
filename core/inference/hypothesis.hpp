#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "core/inference/likelihood_cache.hpp"
#include "core/inference/screen.hpp"

namespace graylink::inference {

// A set of faults and its log posterior, kept up to date as faults come and go. Only the trials
// that a lead touches cost anything.
class Hypothesis {
 public:
  Hypothesis(const Model& model, const Incidence& incidence, const Hints& hints)
      : model_(model), incidence_(incidence), hints_(hints), burden_(model) {}

  const std::vector<Fault>& faults() const { return faults_; }
  bool contains(SuspectId suspect) const;
  Effects effects() const { return burden_.effects(); }

  // Against a fabric without faults.
  double score() const;

  void add(const Fault& fault);
  void remove(SuspectId suspect);
  void assign(const std::vector<Fault>& faults);

  // One of these must be called after the model is started or recalibrated.
  void find_leads();
  void rescore();

  // The best fault that could be added on this suspect, if it is a lead and any would help.
  std::optional<Fault> fit(SuspectId suspect);

  // The suspects that are worth a fit, in order.
  const std::vector<SuspectId>& leads() const { return leads_; }

  // The leads that could take over all or a part of the fault that this suspect has, in order.
  std::vector<SuspectId> rivals_of(SuspectId suspect);

  std::span<const SuspectId> twins_of(SuspectId suspect);

 private:
  struct Dossier {
    SuspectId suspect = 0;
    std::vector<Touch> touches;
    std::optional<Lead> lead;
    bool is_fitted = false;
    std::optional<Fault> fit;
  };

  Dossier& dossier(SuspectId suspect);
  void forget_fits_near(const Dossier& changed);

  const Model& model_;
  const Incidence& incidence_;
  const Hints& hints_;
  LikelihoodCache burden_;
  std::vector<Fault> faults_;
  std::vector<SuspectId> leads_;
  absl::node_hash_map<SuspectId, Dossier> dossiers_;
  absl::flat_hash_map<uint32_t, absl::InlinedVector<Dossier*, 8>> leads_of_;  // by surprising trial
};

}  // namespace graylink::inference
