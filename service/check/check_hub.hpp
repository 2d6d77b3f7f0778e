#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "service/hub/probe_plan.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {

struct CheckRules {
  Topology topology;
  uint32_t ranks = 1;
  std::chrono::milliseconds wait{20'000};  // for the ranks to arrive
  std::chrono::milliseconds duration{10'000};
  double packets_per_second = 150;
  verbs::ServiceClass service;
  double trace_budget = kDefaultTraceBudget;
  std::vector<Record> records;  // that are known beforehand: forwarding tables and a baseline
};

// Gathers the agents of a check, hands out their probes and turns their reports into a stream of
// records. It owns no socket, thread or clock.
class CheckHub {
 public:
  using Sink = std::function<void(const Record&)>;
  using Phase = HubOrders::Phase;

  // A probe's loss counts only if both its agents were running well. Observations wait this long
  // to learn that, and for their paths to be traced.
  static constexpr std::chrono::seconds kHold{3};
  static constexpr std::chrono::seconds kFinishTimeout{5};

  CheckHub(CheckRules settings, Sink sink, Time now);

  // Throws Error to refuse a report.
  HubOrders sync(const AgentReport& report, Time now);

  // Moves the check along. Returns true once every record has gone to the sink.
  bool tick(Time now);

  // Ends the probing early.
  void interrupt(Time now);

  // Sends the agents home with this exit status.
  void dismiss(int exit_status);
  bool all_dismissed() const;

  const ProbePlan& probe_plan() const { return plan_; }
  std::string progress(Time now) const;

 private:
  struct Agent {
    bool joined = false;
    std::string host;
    uint64_t instance = 0;
    uint64_t sequence = 0;
    Introduction introduction;
    uint64_t tasks_version = 0;
    Time last_heard;
    std::optional<Time> last_disturbed;
    bool finished = false;
    bool left_early = false;
    bool dismissed = false;
  };

  struct Held {
    Time arrived;
    Observation observation;
  };

  Agent& admit(const AgentReport& report, Time now);
  void take_in(Agent& agent, const AgentReport& report, Time now);
  void start_probing(Time now);
  void plan();
  bool was_running(const std::string& nic, Time when) const;
  void release(Time until);
  void name_absentees();
  std::vector<std::string> missing_ranks() const;

  CheckRules settings_;
  Sink sink_;
  ProbePlan plan_;
  std::vector<Agent> agents_;
  uint32_t joined_ = 0;
  Phase phase_ = Phase::gather;
  Time phase_end_;
  Time started_;
  std::deque<Time> replans_;
  std::deque<Held> held_;
  std::set<std::string> counted_ports_;
  uint64_t probes_ = 0;
  bool complete_ = false;
  int exit_status_ = 0;
};

}  // namespace graylink::service
