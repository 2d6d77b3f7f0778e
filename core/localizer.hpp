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

  // Looks for loss, delay and slow cables. A fault that came late or has gone shows only in a short
  // window.
  void examine(size_t number, const Window& window, bool with_rates = true);

  // Looks for slow cables only.
  void examine_rates(size_t number, const Window& window);

  // When the plainest delay of a link that has been found so far lasted, unless it always did.
  std::optional<TimeSpan> span_of_plainest_delay(const Timeline& timeline) const;

  // Looks for what takes longer to show: queues, slow hosts, and delay under packet spraying.
  void examine_load(size_t number, const Window& window);

  // Examines all the evidence as one window, which also tells what was observed well enough.
  void examine_whole(const Window& whole, bool refits_cables);

  size_t searches() const { return found_.size(); }
  size_t work() const;        // of them all, in likelihoods
  bool is_cut_short() const;  // whether any of them ran out of its budget

  // Whether the faults of the whole window are such as misleading traces would make.
  bool doubts_paths() const { return doubts_paths_; }

  // As report/trouble.hpp has it. It holds until the next prepare().
  void add_trouble(std::string trouble);

  // Whether there is fresh evidence of all of a finding's suspects, enough to have shown a fault.
  bool has_measured(const Finding& finding, bool by_flows, Tick since) const;
  bool has_news(uint32_t flow, Tick since) const;

  // Whether flows have left a link between switches alone, and taken others from the same switch.
  bool is_bypassed(LinkId link, Tick idle_since, Tick others_since) const;

  // One candidate for each fault, in words.
  std::vector<Candidate> conclude(const Window& latest, std::span<const AbsenceRecord> absences,
                                  std::span<const Finding> unmeasured,
                                  const passes::Observer& observer = {});

  // These need the conclusion.
  Verdict verdict(std::vector<Finding> findings, std::vector<Finding> doubts,
                  std::span<const Finding> unmeasured = {}) const;
  Readings readings(std::span<const Candidate> candidates) const {
    return {coverage_.healthy_us(), candidates, table_};
  }

 private:
  // What one model made of one window.
  struct Found {
    std::vector<Candidate> candidates;
    bool is_cut_short = false;
    size_t work = 0;
  };

  bool has_measured(LinkId link, bool by_flows, Tick since) const;
  std::vector<Candidate> measure_cables(size_t number, const Window& window);
  std::pair<inference::LossAnalysis, inference::DelayAnalysis> search(size_t number,
                                                                      const Window& window,
                                                                      bool with_rates);

  const Evidence& evidence_;
  const FlowTable& table_;
  inference::Cables cables_;
  std::unique_ptr<inference::Incidence> incidence_;
  uint64_t revision_ = 0;  // of the table, in the incidence
  std::map<SearchId, Found> found_;

  std::unique_ptr<Ports> ports_;
  std::vector<Candidate> counters_;
  inference::Hints loss_hints_;
  inference::Hints delay_hints_;

  Coverage coverage_;
  std::optional<double> least_rate_loss_;
  std::optional<double> sending_us_;
  bool doubts_paths_ = false;
  bool has_clear_circuit_ = false;
  std::vector<std::string> notes_;
  std::vector<std::string> troubles_;
  std::vector<std::string> timeouts_;  // the trouble that they are, as of the latest whole window
};

}  // namespace graylink
