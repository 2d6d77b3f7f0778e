#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "service/export/views.hpp"
#include "service/http/refusal.hpp"
#include "service/hub/coordinator_settings.hpp"
#include "service/hub/plan_draft.hpp"
#include "service/protocol/protocol.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// An agent as it is remembered across a restart of the hub.
struct KnownAgent {
  std::string host;
  std::string scope;
  double last_heard = 0;
  bool was_stopped = false;
  bool was_absent = false;
};

// The agents: who is there, who has gone silent, and what each is to probe. It answers a report at
// once and keeps it for the Coordinator, so no request waits for inference. Times are the hub's
// uptime, and any thread may call any method.
class Fleet {
 public:
  static constexpr size_t kMaxAgents = 65'536;
  static constexpr double kForgetAfterSeconds = 7 * 86'400;

  struct Arrival {
    AgentId agent = 0;
    double at = 0;
    AgentReport report;
  };

  struct Liveness {
    double last_heard = 0;
    double last_stall = -1e18;

    // Whether this agent was answering throughout the time that a report's losses are from, given
    // when the report arrived and how long an interval it covers.
    bool was_answering(double arrived, double interval_s) const;
  };

  struct Departure {
    AgentId agent = 0;
    double last_heard = 0;
  };

  // What has happened since the last round.
  struct Round {
    std::vector<Departure> departures;  // they come before the arrivals
    std::vector<Arrival> arrivals;
    std::vector<Liveness> liveness;  // by AgentId
  };

  Fleet(const CoordinatorSettings& settings, const std::vector<KnownAgent>& known, double now);

  // Throws Refusal.
  HubOrders sync(AgentReport report, double now);

  // The agent must have reported.
  AgentId id_of(const std::string& host, const std::string& scope) const;

  Round take(double now);
  void assign(AgentId agent, std::vector<Assignment> assignments);
  // Has every agent trace its paths again, within the usual budget.
  void retrace() { ++trace_round_; }

  // Has an agent send again all the paths that it knows.
  void ask_for_paths(AgentId agent);

  // Stops expecting the agents of a host that has gone for good. Throws Refusal.
  void forget(const std::string& host, double now);

  std::vector<AbsenceRecord> absent(double now) const;
  std::vector<AgentHealth> health(const Stamp& now) const;
  std::vector<KnownAgent> known() const;

  // What LLDP has told each agent, as topology records.
  std::vector<std::string> neighbours() const;

 private:
  struct Agent : KnownAgent {
    bool present = false;  // it has introduced itself, and has not gone since
    bool forgotten = false;
    bool owes_paths = false;
    uint64_t instance = 0;
    uint64_t sequence = 0;
    std::vector<uint64_t> replaced;  // its last few instances
    double last_stall = Liveness().last_stall;
    TokenBucket rate_limit;

    std::string release;
    std::string neighbours;
    uint32_t nics = 0;
    std::vector<std::string> problems;
    Footprint footprint;

    uint64_t tasks_version = 0;
    std::shared_ptr<const std::vector<Assignment>> assignments;
  };

  AgentId admit(const AgentReport& report, double now);
  void depart(AgentId id);
  bool is_silent(const Agent& agent, double now) const;

  const double packets_per_second_;
  std::atomic<uint32_t> trace_round_ = 0;
  const double timeout_s_;

  mutable std::mutex mutex_;
  std::vector<Agent> agents_;
  std::map<std::pair<std::string, std::string>, AgentId> ids_;
  uint64_t last_version_;
  double listening_since_;  // silence from before this was the hub's own
  double last_round_;
  Round round_;
};

}  // namespace graylink::service
