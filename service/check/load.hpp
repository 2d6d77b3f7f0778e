#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/evidence/placement.hpp"
#include "core/planning/load_plan.hpp"
#include "service/hub/probe_plan.hpp"
#include "service/protocol/load.hpp"

namespace graylink::service {

// Rank 0's part in `check --load`. It owns no socket, thread or clock.
class LoadTest {
 public:
  static constexpr uint32_t kMaxRounds = 16;
  static constexpr std::chrono::seconds kStepTimeout{10};

  // The evidence must hold the check's probes.
  LoadTest(const Evidence& evidence, const ProbePlan& plan, std::optional<double> expected_gbps,
           Time now);

  // Takes in an agent's latest answer, and returns its order.
  std::string sync(AgentId agent, const std::string& answer);

  // Moves the test along. Returns true once it is over.
  bool tick(Time now);

  uint32_t round() const { return round_; }
  std::vector<Record> records() const;
  std::vector<std::string> notes() const;

 private:
  void begin(LoadStep step, Time now);
  void end_step();
  uint64_t key_of(NodeId nic) const { return nics_.at(nic)->endpoint.address.key; }

  Placement placement_;
  verbs::ServiceClass service_;
  std::optional<double> expected_gbps_;
  std::vector<drift::Leg> legs_;
  std::map<NodeId, const PlanNic*> nics_;
  std::map<NodeId, std::string> left_out_;  // and why

  uint32_t round_ = 0;
  uint32_t number_ = 0;
  LoadStep step_ = LoadStep::ask;
  Time deadline_;
  std::vector<const drift::Leg*> running_;
  std::vector<drift::TransferResult> transfers_;
  std::map<AgentId, LoadOrder> orders_;  // that are yet to be answered
  std::map<uint64_t, LoadAnswer::End> answers_;
};

}  // namespace graylink::service
