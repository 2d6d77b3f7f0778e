#pragma once

#include <map>

#include "bench/accuracy/trial.hpp"

namespace graylink::bench {

// The sum of some trials.
struct Totals {
  struct OfKind {
    sim::Ratio exact;
    sim::Ratio grouped;
    sim::Ratio cause;
  };

  void add(const Trial& trial);

  uint64_t runs = 0;
  sim::Accuracy exact;
  sim::Accuracy grouped;
  sim::Accuracy first_named;
  sim::Accuracy threshold;
  sim::Accuracy voting;
  std::vector<double> groups;  // the sizes of those that held a required fault
  std::map<sim::FaultKind, OfKind> kinds;

  sim::Ratio blamed;  // of runs
  sim::Ratio blamed_with_counters;
  sim::Ratio any_false;
  sim::Ratio falsely_healthy;  // of runs with a hardware fault above the floor that was not mended
  sim::Ratio threshold_blamed;
  sim::Ratio voting_blamed;

  sim::Ratio cause;  // of faults above the floor that have a cause, found or not
  sim::Ratio cause_when_found;
  sim::Ratio rate_is_close;  // of slow cables that were found

  std::vector<double> found_s;  // infinite for what never happened
  std::vector<double> exact_s;
  std::vector<double> closed_s;
  sim::Ratio flickered;  // of faults that were found
};

// Gathers trials and prints them as Markdown.
class Tables {
 public:
  void add(const Row& row, const Trial& trial);
  void print() const;

 private:
  struct Section {
    std::vector<std::pair<std::string, Totals>> rows;
    Totals on_target;
  };
  struct Bin {
    double confidence = 0;  // summed
    sim::Ratio right;
    sim::Ratio right_without_storms;
  };

  void print_targets() const;
  void print_kinds() const;
  void print_calibration() const;

  std::map<Measure, Section> sections_;
  std::map<size_t, Bin> bins_;
  Totals all_;
};

}  // namespace graylink::bench
