#pragma once

#include <span>
#include <vector>

#include "core/inference/fault.hpp"

namespace graylink::inference {

// The faults that each trial may meet, and how much likelier they make it than none would.
class LikelihoodCache {
 public:
  explicit LikelihoodCache(const Model& model) : model_(model) {}

  // Forgets every fault, and what was known of the model.
  void clear();

  void add(const Fault& fault, std::span<const Touch> all);
  void remove(SuspectId suspect, std::span<const Touch> all);

  // In log-likelihood: of all the faults, and of one more on the one trial that these touch.
  double gain() const { return gain_; }
  double gain_from(const Fault& fault, std::span<const Touch> touches);

  // The likelihoods that it has worked out, which is what a search spends its time on.
  size_t work() const { return work_; }

  // Along each trial's most probable path.
  Effect effect_on(uint32_t trial);
  Effects effects() const;

 private:
  struct Cause {
    SuspectId suspect;
    Effect effect;
    float share;
    uint16_t stage;
  };

  struct Load {
    uint32_t trial = 0;
    double unaffected = 0;  // its log-likelihood without faults
    double gain = 0;
    Effect effect{};
    std::vector<Cause> causes;
  };

  Load& load_of(uint32_t trial);
  Cause cause_of(const Fault& fault, const Touch& touch) const;
  std::pair<double, Effect> weigh(const Load& load, std::span<const Cause> causes);
  void update(Load& load);

  const Model& model_;
  std::vector<uint32_t> slots_;  // by trial; only those that were asked about have a load
  std::vector<Load> loads_;
  double gain_ = 0;
  size_t work_ = 0;
};

}  // namespace graylink::inference
