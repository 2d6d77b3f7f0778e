#pragma once

#include <map>
#include <memory>

#include "core/findings/passes/passes.hpp"
#include "core/report/coverage.hpp"
#include "core/report/readings.hpp"

namespace graylink {

// Searches windows of the evidence, and refines what they show together with the counters. What a
// window showed is kept under its number until that number is examined again.
class Localizer {
 public:
  Localizer(const Evidence& evidence, const FlowTable& table, float longest_cable_us);

  // Takes in the table's new flows and the latest counters. It must precede the others.
  void prepare();

  // Fits cables that have no history yet.
  void learn_cables(const Window& whole);
  inference::Cables& cables() { return cables_; }
  const Ports& ports() const { return *ports_; }

  // Looks for loss and for delay. A fault that came late or has gone shows only in a short window.
  void examine(size_t number, const Window& window);

  // Looks for what takes longer to show: queues, slow hosts, and delay under packet spraying.
  void examine_load(size_t number, const Window& window);

  // Examines all the evidence as one window, which also tells what was observed well enough.
  void examine_whole(const Window& whole, bool refits_cables);

  size_t searches() const { return found_.size(); }

  // One candidate for each fault, in words.
  std::vector<Candidate> conclude(const Window& latest, std::span<const AbsenceRecord> absences,
                                  const passes::Observer& observer = {});

  // These need the conclusion.
  Verdict verdict(std::vector<Finding> findings, std::vector<Finding> doubts) const;
  Readings readings(std::span<const Candidate> candidates) const {
    return {coverage_.healthy_us(), candidates, table_};
  }

 private:
  std::pair<inference::LossAnalysis, inference::DelayAnalysis> search(size_t number,
                                                                      const Window& window);

  const Evidence& evidence_;
  const FlowTable& table_;
  inference::Cables cables_;
  std::unique_ptr<inference::Incidence> incidence_;
  uint64_t revision_ = 0;  // of the table, in the incidence
  std::map<SearchId, std::vector<Candidate>> found_;

  std::unique_ptr<Ports> ports_;
  std::vector<Candidate> counters_;
  inference::Hints loss_hints_;
  inference::Hints delay_hints_;

  Coverage coverage_;
  bool has_clear_circuit_ = false;
  std::vector<std::string> notes_;
};

}  // namespace graylink
