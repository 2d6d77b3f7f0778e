#pragma once

#include <deque>
#include <future>
#include <vector>

#include "core/monitor.hpp"
#include "service/hub/class_vote.hpp"
#include "service/hub/fleet.hpp"
#include "service/hub/probe_plan.hpp"

namespace graylink::service {

// Stands between the agents and the core, in a hub and in a check. It feeds their reports to the
// Monitor, and keeps their probes planned as they come and go. Planning runs on another thread.
class Coordinator {
 public:
  using Sink = std::function<void(const Record&)>;

  // A sink gets every record that is accepted, and probes if the reports have their samples.
  Coordinator(const CoordinatorSettings& settings, Fleet& fleet, Sink sink = {});

  Monitor& monitor() { return monitor_; }
  const ProbePlan& probe_plan() const { return plan_; }

  // Takes in a record that comes from no agent. A topology adds to the one that is planned on.
  void add(const Record& record, double now);

  // Takes in what the agents have reported since the last call.
  void feed(double now);

  // The last feed(), after which the sink has everything.
  void flush(double now);

  // Feeds the Monitor and runs it. Meant to be called about once a second.
  Monitor::Update update(double now);

  // Hands out the planning that has finished, and starts what is due.
  void plan(const std::shared_ptr<const Verdict>& verdict, double now);

  // Plans for the NICs that are there and hands that out, without waiting for more to come.
  void plan_at_once(double now);

  bool has_follow_ups() const { return has_follow_ups_; }

  // Shortens the pause between a change and the planning that answers it.
  void replan_within(double seconds) { longest_pause_ = seconds; }

  // The probes' class, unless it is 0, and where LLDP disagrees with the topology.
  std::vector<std::string> notes() const;

  // For a caller whose time does not pass by itself.
  void wait_for_planning() const;

 private:
  // The work of the other thread, which ends in a change to the plan.
  struct Work {
    std::future<std::function<void(double now)>> result;
    double started = 0;
    double not_before = 0;

    bool is_idle(double now);
  };

  // A Monitor can take probes back when an agent turns out to have stalled, and a sink cannot, so
  // its probes wait a few seconds. By then their paths have been traced too.
  struct HeldProbes {
    double arrived = 0;
    double interval_s = 0;
    std::array<AgentId, 2> ends{};
    Observation probes;
  };

  void accept(const Record& record, double now);
  void accept_records(const AgentReport& report, double now);
  void vote(AgentId agent, const std::optional<verbs::ClassHint>& hint);
  void introduce(const Fleet::Arrival& arrival, double now);
  bool were_answering(std::array<AgentId, 2> ends, double arrived, double interval_s) const;
  void release_probes(double until);
  void count(Fleet::Arrival& arrival, double now);
  void count(ProbePlan::Flow& flow, bool large, const Tally& tally, double now);
  void plan_after(double pause, double now);
  void hand_out();
  void start_planning(double now);
  void start_follow_ups(const std::shared_ptr<const Verdict>& verdict, double now);
  void start_comparing(double now);

  Fleet& fleet_;
  Sink sink_;
  Monitor monitor_;
  ClassVote classes_;
  ProbePlan plan_;
  double packets_per_second_;
  double trace_budget_;
  std::vector<Fleet::Liveness> liveness_;  // by AgentId
  std::deque<HeldProbes> held_;

  double longest_pause_ = std::numeric_limits<double>::infinity();
  std::optional<double> due_;
  double overdue_ = 0;  // agents that keep arriving put planning off no further than this
  size_t planned_nics_ = 0;
  size_t arrivals_ = 0;  // of NICs, since the plan was last made from nothing
  double next_cleaning_ = 0;
  bool has_follow_ups_ = false;
  bool has_new_neighbours_ = false;
  std::vector<std::string> notes_;
  Work comparing_;
  Work planning_;
  Work following_;
};

}  // namespace graylink::service
