#pragma once

#include <optional>
#include <vector>

#include "core/inference/cables.hpp"
#include "core/judge/readings.hpp"

namespace graylink {

// One verdict in the making: windows are examined, in any order, and their cases are then weighed
// together with what the counters say.
class Inquiry {
 public:
  Inquiry(const Evidence& evidence, const inference::Incidence& incidence,
          inference::Cables& cables);

  // Fits cables that have no history yet, before anything is examined.
  void learn_cables(const Window& whole);

  // Looks for loss and for delay. A fault that came late or has gone shows only in a short window.
  void examine(const Window& window);

  // Looks for what only a longer time shows: queues, slow hosts, and delay under packet spraying.
  void examine_load(const Window& window);

  // Hosts that are silent in this, the latest window are findings.
  void note_silence(const Window& latest);

  // Examines all the evidence as one window, and gives the cases that remain of every window.
  // Those that convict come first.
  std::vector<Case> conclude(const Window& whole, std::span<const AbsenceRecord> absences,
                             bool refits_cables);

  // These need the conclusion.
  Verdict verdict(std::vector<Finding> findings, std::vector<Finding> doubts) const;
  Readings readings(std::span<const Case> cases) const { return {healthy_us_, cases, table_}; }

 private:
  struct Both {
    inference::LossAnalysis loss;
    inference::DelayAnalysis delay;
  };

  Both search_both(const Window& window);
  void file(std::vector<Case> cases);
  void summarise(const Window& whole, const Both& found);
  void note_odd_flows(const std::vector<bool>& is_odd);
  void note_long_cables();

  const Evidence& evidence_;
  const inference::Incidence& incidence_;
  const FlowTable& table_;
  inference::Cables& cables_;
  Ports ports_;
  std::vector<Finding> clues_;
  inference::Hints loss_hints_;
  inference::Hints delay_hints_;
  std::vector<Case> cases_;
  size_t analyses_ = 0;

  Verdict summary_;  // its notes and figures
  std::vector<bool> is_observed_;
  std::vector<BySize<float>> healthy_us_;
};

}  // namespace graylink
