#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/inference/incidence.hpp"
#include "core/inference/model.hpp"

namespace graylink::inference {

struct Fault {
  SuspectId suspect = 0;
  double magnitude = 0;        // the effect on the largest packets
  double size_dependence = 0;  // the part of it that small packets escape
  double log_error = 0;        // the standard error of log(magnitude)
  double log_prior = 0;        // of this suspect, with a fault within that error of this one
  double gain = 0;             // in score, from adding it to the hypothesis that it was fitted in

  double effect_on(const Trial& trial) const {
    return magnitude * (1 - size_dependence * (1 - trial.size_weight));
  }
};

// A set of faults and its log posterior, kept up to date as faults come and go.
class Hypothesis {
 public:
  Hypothesis(const Model& model, const Incidence& incidence);

  const std::vector<Fault>& faults() const { return faults_; }
  bool contains(SuspectId suspect) const;
  double score() const;

  void add(const Fault& fault);
  void remove(SuspectId suspect);
  void assign(const std::vector<Fault>& faults);

  // Must be called after the model is recalibrated.
  void refresh();

  // The best fault that could be added on this suspect, if any of its trials looks affected.
  std::optional<Fault> fit(SuspectId suspect);

  // The suspects that meet a trial that looks affected, or only those among this suspect's trials.
  const std::vector<SuspectId>& candidates() const { return candidates_; }
  std::vector<SuspectId> candidates_near(SuspectId suspect) const;

  // Each trial's effect, along its most probable path.
  const std::vector<double>& effects() const { return effects_; }

 private:
  struct Cause {
    SuspectId suspect;
    double effect;
    float share;
    uint16_t stage;
  };

  struct CachedFit {
    bool valid = false;
    std::optional<Fault> fault;
  };

  bool looks_affected(uint32_t trial) const;
  double log_likelihood(uint32_t trial, std::span<const Cause> causes) const;
  double gain_of(const Fault& fault) const;
  std::vector<double> magnitudes_to_try(const Fault& shape) const;
  Fault refine(Fault fault, double gain) const;
  void update(uint32_t trial);
  void changed(SuspectId suspect);

  const Model& model_;
  const Incidence& incidence_;
  bool sizes_differ_ = false;
  std::vector<Fault> faults_;
  // By trial.
  std::vector<std::vector<Cause>> causes_;
  std::vector<double> log_likelihoods_;
  std::vector<double> effects_;
  std::vector<double> excesses_;

  double total_ = 0;
  std::vector<SuspectId> candidates_;
  std::vector<CachedFit> fits_;  // by suspect
};

}  // namespace graylink::inference
