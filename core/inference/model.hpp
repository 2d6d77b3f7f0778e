#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace graylink::inference {

// One measurement of one flow, over one or both of its directions.
struct Trial {
  enum class Legs { forward, back, both };

  uint32_t flow = 0;  // an index into FlowTable::flows
  Legs legs = Legs::both;
  uint64_t sent = 0;
  uint64_t lost = 0;
  double size_weight = 1;  // how much of a fault that depends on packet size it feels, 0 to 1
};

// How one symptom is distributed. Faults add up along a path to a trial's "effect": microseconds
// for delay, and -log(1 - rate) for loss. The model also holds what is normal for this fabric,
// which is fitted in turn with the faults.
class Model {
 public:
  // Fitting can settle on a fault as normal, or on noise as faults, so it is run from both sides.
  enum class Start { most_are_healthy, best_are_healthy };

  virtual ~Model() = default;

  const std::vector<Trial>& trials() const { return trials_; }

  virtual double log_likelihood(size_t trial, double effect) const = 0;

  // The effect that the trial would suggest if it were the only one.
  virtual double excess(size_t trial) const = 0;

  // Whether the trial is worse than this effect accounts for.
  virtual bool is_odd(size_t trial, double effect) const = 0;

  // The smallest effect that is a fault, and not the ordinary difference between healthy links.
  virtual double floor() const = 0;

  // Guesses what is normal before any fault is known.
  virtual void start(Start start) = 0;

  virtual bool needs_both_starts() const { return true; }

  // Refits what is normal, given each trial's effect. Returns whether that changed much.
  virtual bool calibrate(std::span<const double> effects) = 0;

  // The log prior of what is now taken as normal.
  virtual double log_prior() const { return 0; }

 protected:
  std::vector<Trial> trials_;
};

}  // namespace graylink::inference
