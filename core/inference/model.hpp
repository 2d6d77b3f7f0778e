#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/evidence/flow_table.hpp"
#include "core/evidence/tally.hpp"

namespace graylink::inference {

// What faults add to a trial, and add up in along a path: microseconds for delay, and
// -log(1 - rate) for loss.
using Effect = BySize<double>;

// The effects on the trials that meet any fault.
using Effects = absl::flat_hash_map<uint32_t, Effect>;

// One measurement of one flow, over one or both of its directions.
struct Trial {
  enum class Legs : uint8_t { forward, back, both };

  uint32_t flow = 0;
  Legs legs = Legs::both;
  BySize<float> weight{};       // how much is known of each size; 0 for nothing
  BySize<float> excess{};       // the effect that it would suggest if it were the only trial
  BySize<float> size_weight{};  // how much it feels of a fault that depends on size, 0 to 1
  float surprise = 0;           // about the most that a fault could raise its log-likelihood
};

// A way in which a fault can act.
struct Shape {
  double size_dependence = 0;  // the part of it that small packets escape
  double reach = 1;            // the share of the 5-tuples that feel it
  bool sprayed = false;        // an untraced flow crosses it with some packets, not all or none
  double log_prior = 0;

  bool operator==(const Shape&) const = default;
};

// Sums over the trials that pass one place, from which most suspects are cleared without a fit.
struct Signal {
  float weight = 0;
  float excess = 0;  // weighted
  float surprise = 0;
  float expected = 0;      // events in a healthy fabric, for models that count
  float surprising = 0;    // the trials that are surprising
  float unsurprising = 0;  // and those that would speak against a fault

  void add(const Signal& other) {
    weight += other.weight;
    excess += other.excess;
    surprise += other.surprise;
    expected += other.expected;
    surprising += other.surprising;
    unsurprising += other.unsurprising;
  }
};

// How one symptom is distributed. The model also holds what is normal for this fabric, which is
// fitted in turn with the faults.
class Model {
 public:
  // Fitting can settle on a fault as normal, or on noise as faults, so it is run from both sides.
  enum class Start { most_are_healthy, best_are_healthy };

  Model(Model&&) = default;
  virtual ~Model() = default;

  const std::vector<Trial>& trials() const { return trials_; }

  // The trial that measures one direction of a flow, or kNone.
  uint32_t trial_of(uint32_t flow, bool back) const {
    return trial_ids_[2 * flow + (back ? 1 : 0)];
  }

  virtual double log_likelihood(size_t trial, const Effect& effect) const = 0;

  // Whether the trial is worse than this effect accounts for.
  virtual bool is_outlier(size_t trial, const Effect& effect) const = 0;

  // How much better a part of the trial fits with this effect than with none.
  virtual double vote(size_t trial, size_t size, const Tally& part, double effect) const = 0;

  // The packets that a trial lost, for models that count.
  virtual double events(size_t /*trial*/, size_t /*size*/) const { return 0; }

  // What is left to explain of a trial after this effect.
  virtual Signal signal(size_t trial, const Effect& effect) const = 0;

  // About the most that a fault which all these trials meet could gain.
  virtual double gain_bound(const Signal& sum) const = 0;

  // Of an untraced hop: what a fault loses at least on an unsurprising trial that is sure to meet
  // it, and the smallest share of the flows on which it could be told from the hop's ordinary ways.
  virtual double cost_of_quiet() const { return 0; }
  virtual double min_share() const { return 0; }

  virtual std::span<const Shape> shapes() const = 0;

  // The effect on a flow that sends this share of its packets through a fault.
  virtual double diluted(double effect, double share) const { return effect * share; }

  // The smallest effect that is a fault, and not the ordinary difference between healthy links.
  virtual double floor() const = 0;

  // The log prior density of a fault's log magnitude.
  virtual double log_density(double magnitude) const = 0;

  // Guesses what is normal before any fault is known.
  virtual void start(Start start) = 0;
  virtual bool needs_both_starts() const = 0;

  // Whether enough trials are clear of these effects to say what is normal. A time is slow only
  // beside others, so a delay that most flows share may as well be the normal.
  virtual bool has_controls(const Effects& /*effects*/) const { return true; }

  // Gives a function that brings back what is now taken as normal.
  virtual std::function<void()> checkpoint() = 0;

  // Refits what is normal. A slight change leaves the same trials surprising.
  enum class Change { none, slight, large };
  virtual Change calibrate(const Effects& effects) = 0;

  // The share of the trials that are odd for reasons of their own. Likelihoods add it to the rest.
  virtual double outlier_share() const = 0;

  // The log prior of what is now taken as normal.
  virtual double log_prior() const { return 0; }

 protected:
  explicit Model(size_t flows) : trial_ids_(2 * flows, kNone) {}

  void add_trial(const Trial& trial) {
    const auto id = static_cast<uint32_t>(trials_.size());
    if (trial.legs != Trial::Legs::back) trial_ids_[2 * size_t{trial.flow}] = id;
    if (trial.legs != Trial::Legs::forward) trial_ids_[2 * size_t{trial.flow} + 1] = id;
    trials_.push_back(trial);
  }

  std::vector<Trial> trials_;

 private:
  std::vector<uint32_t> trial_ids_;
};

}  // namespace graylink::inference
