#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/findings/readings.hpp"
#include "core/inference/cables.hpp"

namespace graylink {

// What windows show, kept by the slot that each is examined in until that slot is examined again,
// and the verdict that they come to together with the counters.
class Localizer {
 public:
  using Slot = size_t;

  Localizer(const Evidence& evidence, const FlowTable& table, float longest_cable_us);

  // Takes in the table's new flows and the latest counters. It must precede the others.
  void prepare();

  // Fits cables that have no history yet.
  void learn_cables(const Window& whole);
  inference::Cables& cables() { return cables_; }
  const Ports& ports() const { return *ports_; }

  // Looks for loss and for delay. A fault that came late or has gone shows only in a short window.
  void examine(Slot slot, const Window& window);

  // Looks for what takes longer to show: queues, slow hosts, and delay under packet spraying.
  void examine_load(Slot slot, const Window& window);

  // Examines all the evidence as one window, which also tells what was observed well enough.
  void examine_whole(const Window& whole, bool refits_cables);

  // The cases that remain of every slot. Those that convict come first.
  std::vector<Case> conclude(const Window& latest, std::span<const AbsenceRecord> absences);

  // These need the conclusion.
  Verdict verdict(std::vector<Finding> findings, std::vector<Finding> doubts) const;
  Readings readings(std::span<const Case> cases) const { return {healthy_us_, cases, table_}; }

 private:
  struct Both {
    inference::LossAnalysis loss;
    inference::DelayAnalysis delay;
  };

  // The searches of one slot each file under a number of their own.
  enum class Search { delay, loss, queues, late, hosts };

  Both search_both(Slot slot, const Window& window);
  void file(Slot slot, Search search, std::vector<Case> cases);
  void summarise(const Window& whole, const Both& found);
  void note_odd_flows(const std::vector<bool>& is_odd);
  void note_long_cables();

  const Evidence& evidence_;
  const FlowTable& table_;
  inference::Cables cables_;
  std::unique_ptr<inference::Incidence> incidence_;
  uint64_t revision_ = 0;  // of the table, in the incidence
  std::map<std::pair<Slot, Search>, std::vector<Case>> cases_;

  // Of the counters.
  std::unique_ptr<Ports> ports_;
  std::vector<Finding> clues_;
  inference::Hints loss_hints_;
  inference::Hints delay_hints_;
  std::vector<std::string> notes_;

  // Of the whole.
  Verdict summary_;  // its notes and figures
  std::vector<bool> is_observed_;
  std::vector<BySize<float>> healthy_us_;
};

}  // namespace graylink
