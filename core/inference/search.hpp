#pragma once

#include <vector>

#include "core/inference/hypothesis.hpp"

namespace graylink::inference {

struct Alternative {
  SuspectId suspect = 0;
  double probability = 0;
};

// A fault, weighed against the other ways to explain its trials.
struct FaultEstimate {
  Fault fault;
  double probability = 0;                 // that it is this suspect
  std::vector<Alternative> alternatives;  // the most probable first
  double confidence = 0;                  // that it is this suspect or an alternative
  bool is_of_whole_tier = false;          // every switch beside it has a fault too
};

struct Explanation {
  std::vector<FaultEstimate> estimates;  // the most probable set, then some that nearly made it
  Effects effects;                       // of them all
  double score = 0;                      // the log odds of that set against no fault
  size_t work = 0;                       // in likelihoods
  bool is_cut_short = false;             // by its budget; what it did not reach has no effects
};

// Finds the most probable set of faults that a budget of work allows, and leaves the model
// calibrated to it.
Explanation search(const Incidence& incidence, const Hints& hints, Model& model, double effort = 1);

}  // namespace graylink::inference
