#pragma once

#include "bench/accuracy/rows.hpp"

namespace graylink::bench {

constexpr int kFollowUpSeconds = 5;

// What became of one fault under a Monitor.
struct Course {
  std::optional<double> found_s;   // after it began, by a finding that held it
  std::optional<double> exact_s;   // and by one that named it alone
  std::optional<double> closed_s;  // after it was mended
  size_t reopenings = 0;           // of a symptom that had been open before
};

// One row on one seed.
struct Trial {
  sim::Truth truth;
  std::vector<Finding> findings;  // of a watched row: each as it last stood, open or closed
  sim::Score score;
  sim::Accuracy first_named;  // with the alternatives left out
  sim::Score threshold;       // the baselines
  sim::Score voting;
  std::vector<std::pair<double, bool>> claims;  // of findings and doubts: confidence, and if right
  std::vector<Course> courses;                  // by fault, in a watched row
  bool blamed_healthy = false;                  // at any time
  std::vector<std::string> first_blame;         // what was wrong when a watched run first did so
  bool counters = false;
  bool ends_healthy = false;
};

Trial run_trial(const Row& row, uint64_t seed);

}  // namespace graylink::bench
