#pragma once

#include <vector>

#include "core/inference/incidence.hpp"

namespace graylink::inference {

// Among this few links one fault distorts the sums of all the others, so the search works harder.
constexpr LinkId kSmallFabricLinks = 128;

// Log odds that counters add to the prior of some suspects.
using Hints = absl::flat_hash_map<SuspectId, double>;

// A suspect that is worth a fit.
struct Shortlisted {
  SuspectId suspect = 0;
  double log_prior = 0;
  // If it stands for suspects that exactly the same flows may meet: all of them. A few of those
  // are shortlisted, so that each can take a fault, and they share the prior of all.
  std::vector<SuspectId> twins;
};

// Clears, in one pass over the trials, the suspects that no fault could make probable. The rest
// are in order of id.
std::vector<Shortlisted> screen(const Incidence& incidence, const Model& model, const Hints& hints);

}  // namespace graylink::inference
