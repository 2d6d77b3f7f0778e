#pragma once

#include <vector>

#include "core/inference/hypothesis.hpp"

namespace graylink::inference {

constexpr size_t kMaxFaults = 64;

struct Rival {
  SuspectId suspect = 0;
  double probability = 0;
};

// A fault of the best hypothesis, weighed against the other ways to explain its trials.
struct Accusation {
  Fault fault;
  double probability = 0;           // that it is this suspect
  std::vector<Rival> alternatives;  // the most probable first
  double confidence = 0;            // that it is this suspect or an alternative
};

struct Explanation {
  std::vector<Accusation> accusations;
  std::vector<double> effects;  // by trial
};

// Finds the most probable set of faults, and leaves the model calibrated to it.
Explanation search(const Topology& fabric, const Incidence& incidence, Model& model);

}  // namespace graylink::inference
