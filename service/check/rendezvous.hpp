#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "service/hub/fleet.hpp"

namespace graylink::service {

// Rank 0's list of the ranks. It passes their reports on to the Fleet, and adds the check's phase
// to the orders. Times are the Fleet's, and any thread may call any method.
class Rendezvous {
 public:
  Rendezvous(uint32_t ranks, Fleet& fleet) : fleet_(fleet), ranks_(ranks) {}

  // Throws Error to refuse a report.
  HubOrders sync(AgentReport report, double now);

  // The check's steps, in order. probe_until() may be called again, to end the probing early.
  void stop_admitting();
  void probe_until(double end);
  void stop_forwarding();
  void dismiss(int exit_status);

  std::vector<std::string> missing() const;
  bool all_finished() const;
  bool all_dismissed() const;
  uint64_t probes_sent() const;
  AgentId agent_of(uint32_t rank) const;

  // The ranks that did not probe from `start` to the end. `hint` follows each that never arrived.
  std::vector<AbsenceRecord> absences(double start, const std::string& hint) const;

 private:
  struct Rank {
    std::string host;  // empty until it joins
    uint64_t instance = 0;
    AgentId agent = 0;
    std::optional<std::string> no_port;  // why it has none to probe from
    double last_heard = 0;
    std::optional<double> finished;  // when
    bool stalled = false;
    bool dismissed = false;
  };

  void require_valid(const AgentReport& report) const;
  HubOrders forward(AgentReport report, double now);
  bool lasted(const Rank& rank) const;

  Fleet& fleet_;
  mutable std::mutex mutex_;  // guards the rest
  std::vector<Rank> ranks_;
  bool admits_ = true;
  bool forwards_ = true;
  std::optional<double> end_;  // of the probing, once that has begun
  std::optional<int> exit_status_;
  uint64_t probes_sent_ = 0;
};

}  // namespace graylink::service
