#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/evidence/tally.hpp"
#include "core/findings/sighting.hpp"
#include "core/report/job_summary.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// What a cable's delay normally is, learned over time. It is worth keeping across restarts.
struct CableHistory {
  std::string cable;                // its two ends, as a key
  float small_us = 0;               // each way, against a typical cable
  float large_us = 0;               // the same for large packets
  float ceiling_us = 0;             // more than this is a change, not the cable's length
  std::optional<float> sending_us;  // what a large probe takes beyond a small one
};

// Runs the core continuously over a sliding window. A finding opens once, keeps its `id`, and
// closes once. Times are seconds on any one clock that never steps. A record's own `t` only
// places it among those of its sender, whose newest is taken to be of its arrival.
class Monitor {
 public:
  static constexpr double kWindowSeconds = 30;

  // Stands for a flow's names, ports, size and paths, so that its tallies cost no lookup.
  using FlowId = uint64_t;

  struct Update {
    Verdict verdict;  // its findings are the open ones, and it has one period: the latest
    std::vector<Finding> opened;
    std::vector<Finding> closed;        // an unmeasured one closes a second time if it recovers
    std::vector<uint64_t> unconfirmed;  // the restored findings that no new evidence has shown
    std::vector<std::vector<Sighting>> sightings;  // for each of the verdict's findings
    std::vector<Finding> unmeasured;               // all that have closed so, and are so still
  };

  explicit Monitor(Topology declared);
  Monitor(Monitor&&) noexcept;
  Monitor& operator=(Monitor&&) noexcept;
  ~Monitor();

  // What is added from now on comes from the agent on this host, or if it is empty, from no agent.
  void set_reporter(const std::string& host, double now);

  // A record that has just arrived. A TopologyRecord adds to the declared topology.
  void add(const Record& record, double now);

  // The flow of observations like this one, whose counts are not looked at.
  FlowId flow(const Observation& like, double now);

  // Counts for the second that ended `now`. Returns false, and does nothing, if the flow has been
  // idle for so long that it was forgotten: ask for its id again.
  [[nodiscard]] bool add(FlowId flow, const Tally& tally, double now);

  // The hosts that should be reporting and are not. Each is a finding until a later call omits it.
  void set_absent(std::vector<AbsenceRecord> hosts);

  // Forgets the probes to and from these NICs since a time, because their agent was not answering.
  void excuse(std::span<const std::string> nics, double since);

  // Meant to be called about once a second.
  Update update(double now);

  // How each job fares under the verdict of the latest update.
  std::vector<JobSummary> jobs(const Verdict& verdict) const;

  std::vector<CableHistory> history() const;
  void restore(std::span<const CableHistory> history);

  // Goes on with the findings and the ids of an earlier process, as Lifecycle::restore() says.
  void restore(uint64_t last_id, std::span<const Finding> findings, double now);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink
