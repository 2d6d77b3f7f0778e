#pragma once

#include <future>
#include <vector>

#include "core/monitor.hpp"
#include "service/hub/fleet.hpp"
#include "service/hub/probe_plan.hpp"

namespace graylink::service {

// Stands between the agents and the core. It feeds their reports to the Monitor, and keeps their
// probes planned as they come and go. The planning itself runs on another thread.
class Dispatcher {
 public:
  Dispatcher(Topology declared, verbs::ServiceClass service, double packets_per_second,
             Fleet& fleet, Monitor& monitor);

  // Gives the Monitor what the agents have reported since the last call.
  void feed(double now);

  // Hands out the planning that has finished, and starts what is due.
  void plan(const std::shared_ptr<const Verdict>& verdict, double now);

  void budget_traces(double packets_per_second) { trace_budget_ = packets_per_second; }

  // Adds to the topology that probes are planned on.
  void declare(const Topology& more, double now);

  // Where the agents' LLDP neighbours disagree with the topology.
  const std::vector<std::string>& notes() const { return notes_; }

  // For a caller whose time does not pass by itself.
  void wait_for_planning() const;

 private:
  // The work of the other thread, which ends in a change to the plan.
  struct Job {
    std::future<std::function<void(double now)>> result;
    double started = 0;
    double not_before = 0;

    bool is_idle(double now);
  };

  void introduce(const Fleet::Arrival& arrival, double now);
  void count(const Fleet::Arrival& arrival, std::span<const Fleet::Standing> standings, double now);
  void count(ProbePlan::Flow& flow, bool large, const Tally& tally, double now);
  void plan_after(double pause, double now);
  void start_planning(double now);
  void start_follow_ups(const std::shared_ptr<const Verdict>& verdict, double now);
  void start_comparing(double now);

  Fleet& fleet_;
  Monitor& monitor_;
  ProbePlan plan_;
  double packets_per_second_;
  double trace_budget_ = kDefaultTraceBudget;

  std::optional<double> due_;
  double overdue_ = 0;  // agents that keep arriving put planning off no further than this
  size_t planned_nics_ = 0;
  size_t arrivals_ = 0;  // of NICs, since the plan was last made from nothing
  double next_cleaning_ = 0;
  bool hurrying_ = false;
  bool has_new_neighbours_ = false;
  std::vector<std::string> notes_;
  Job comparing_;
  Job planning_;
  Job following_;
};

}  // namespace graylink::service
