#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/hub/plan_draft.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {

// A hub's knowledge of the agents' NICs, the flows between them and the paths that those take.
class ProbePlan {
 public:
  struct Flow {
    // A flow gets a new task whenever either end is opened again, so that what was sent to a
    // prober that is gone can never be counted.
    uint32_t task = 0;
    PlannedFlow ends;  // by NicId
    float extra_rate = 0;
    bool extra_trains = false;
    bool is_follow_up = false;  // it is there only for a follow-up

    // For whoever feeds a Monitor: its ids for each size, which hold while epoch() is the same.
    std::array<std::optional<uint64_t>, 2> ids;
    uint32_t epoch = 0;
    uint8_t untraced_reports = 0;
  };

  // Tasks are numbered from `first_task`, so that those of an earlier hub are not taken for them.
  ProbePlan(Topology declared, verbs::ServiceClass service, uint32_t first_task = 1);

  const Topology& declared() const { return *declared_; }
  void declare(Topology topology);

  // Says which NICs an agent has now, and returns the places of those that are new or changed. A
  // NIC that another agent on its host has brought already is passed over. Call renew_tasks()
  // after.
  std::vector<NicRecord> introduce(AgentId agent, const std::string& host,
                                   const Introduction& introduction);
  void withdraw(AgentId agent) { introduce(agent, "", {}); }

  // Call renew_tasks() after a change.
  verbs::ServiceClass service() const { return service_; }
  void set_service(verbs::ServiceClass service);

  // Renews the tasks of the NICs that came, went or changed.
  void renew_tasks();

  const std::vector<PlanNic>& nics() const { return nics_; }
  const PlanNic* find(const std::string& name_or_address) const;
  std::vector<std::string> names_of_nics(AgentId agent) const;
  size_t flow_count() const;

  // The hosts of the declared topology that have brought no NIC.
  std::vector<std::string> hosts_not_seen() const;

  // Gives an agent's port the fabric's name for it. Returns false for one that has no place there,
  // such as a spare port with no cable, and for one that another agent on its host reports.
  [[nodiscard]] bool rename(AgentId agent, PortRecord& port) const;

  enum class Flows { none, planned, all };
  PlanDraft draft(Flows which) const;

  // Adds flows, and drops those of NICs that have gone. With `instead`, it drops all others too.
  void adopt(std::span<const PlannedFlow> flows, bool instead = false);

  // Slows every NIC's traces, so that a switch which this many paths cross gets at most `budget`
  // trace packets a second from the whole fleet.
  void pace_traces(double most_traces, double budget);

  // Gives these flows their extra rates, and all others none.
  void set_follow_ups(std::span<const FollowUp> follow_ups);

  // The agents whose assignments have changed since the last call.
  std::set<AgentId> take_changed() { return std::exchange(changed_, {}); }
  std::vector<Assignment> assignments(AgentId agent) const;

  // Takes in a path that an agent traced, and rewrites it with the fabric's names. Returns whether
  // it was news.
  bool learn(AgentId agent, Observation& traced);

  // Forgets the paths that no flow has used during the last three calls.
  void forget_idle_paths();

  // Adds the paths of both directions to an observation of probes.
  void add_paths(Observation& probes) const;

  Flow* flow(AgentId agent, uint32_t task);
  uint32_t epoch(const Flow& flow) const { return epochs_[flow.ends.src] + epochs_[flow.ends.dst]; }

  // What the flow's observations of one size would be, without counts.
  Observation describe(const Flow& flow, bool large) const;

 private:
  struct AgentPlan {
    std::vector<NicId> nics;
    std::map<std::string, std::string> port_names;  // the fabric's, by the agent's
    std::vector<Flow> flows;                        // in the order of their tasks
  };

  std::optional<std::string> declared_name(const NicIdentity& identity) const;
  std::optional<NicId> place(AgentId agent, const NicIdentity& identity);
  void claim_ports(AgentId agent, bool is_present);
  void deactivate(NicId id);
  bool is_usable(const PlannedFlow& flow) const;
  Flow& add_flow(const PlannedFlow& ends);
  void drop_flows(const std::function<bool(const Flow&)>& unwanted);
  const Path* path(NicId src, NicId dst, std::optional<uint16_t> sport) const;
  Hop named(const Hop& hop) const;

  std::shared_ptr<const Topology> declared_;
  verbs::ServiceClass service_;
  uint32_t next_task_;
  float trace_gap_s_ = 0;
  std::vector<AgentPlan> agents_;  // by AgentId
  std::vector<PlanNic> nics_;
  std::vector<uint32_t> epochs_;  // by NicId: rises when a path from it changes
  absl::flat_hash_map<std::string, NicId> by_name_;
  absl::flat_hash_map<std::string, NicId> by_address_;
  std::map<std::array<std::string, 4>, NicId> by_identity_;
  absl::flat_hash_map<std::string, AgentId> port_reporters_;  // by the fabric's name
  TracedPaths paths_;
  std::set<NicId> renewed_;
  std::set<NicId> readdressed_;
  std::set<AgentId> changed_;
};

}  // namespace graylink::service
