#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "service/agent/probers.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {

// An agent's side of the protocol, in `graylink agent` and in each rank of a check: it runs the
// probers on a hub's orders and makes the reports. It owns no socket.
class Agent {
 public:
  // What the probers have measured, in the order of Probers::all().
  using Results = std::vector<verbs::Prober::Results>;

  // `identity` holds the fields that every report repeats.
  Agent(AgentReport identity, verbs::PortChoice choice, bool traces = true);

  Probers& probers() { return probers_; }
  const Probers& probers() const { return probers_; }

  Results take();

  // `introduction` holds what the other sensors have to say. It is sent only if it is news.
  AgentReport report(const Results& results, Introduction introduction, Time now);

  // The hub has answered the last report. Until it does, each report repeats what is not a count.
  void obey(HubOrders orders);

 private:
  using PathKey = std::tuple<std::string, std::string, uint16_t>;

  void add_path(const Observation& path);

  AgentReport identity_;
  Probers probers_;
  std::string introduced_;  // what the hub knows, encoded
  std::string offered_;
  std::map<PathKey, Observation> unsent_paths_;
  Time last_report_ = Clock::now();
};

}  // namespace graylink::service
