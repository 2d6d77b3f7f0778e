#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/evidence/placement.hpp"
#include "core/findings/drift/load.hpp"
#include "service/hub/probe_plan.hpp"
#include "verbs/load_connection.hpp"

// `check --load`, which follows the probes. Rank 0 first asks which NICs are idle. In each round it
// then has the ranks offer connections, connect them, and write. A step ends when all have
// answered.
namespace graylink::service {

enum class LoadStep { ask, offer, connect, write };

struct LoadOrder {
  struct End {
    uint64_t prober = 0;  // the key of its NIC
    bool writes = false;
    verbs::LoadConnection::Way way;
    verbs::LoadConnection::Offer remote;
  };

  uint32_t number = 0;
  LoadStep step = LoadStep::ask;
  std::vector<End> ends;
};

struct LoadAnswer {
  // What became of one NIC's end. In the first step, a problem is why it is not idle.
  struct End {
    uint64_t prober = 0;
    verbs::LoadConnection::Offer offer;
    double gbps = 0;
    std::string problem;
  };

  uint32_t number = 0;
  std::vector<End> ends;
};

std::string encode(const LoadOrder& order);
std::string encode(const LoadAnswer& answer);
LoadOrder decode_load_order(std::string_view bytes);
LoadAnswer decode_load_answer(std::string_view bytes);

// Rank 0's part. It owns no socket, thread or clock.
class LoadTest {
 public:
  static constexpr uint32_t kMostRounds = 16;
  static constexpr std::chrono::seconds kStepTimeout{10};

  // The evidence must hold the check's probes.
  LoadTest(const Evidence& evidence, const ProbePlan& plan, verbs::ServiceClass service,
           std::optional<double> expected_gbps, Time now);

  // Takes in a rank's latest answer, and returns its order.
  std::string sync(AgentId rank, const std::string& answer);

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
  std::vector<drift::Haul> hauls_;
  std::map<AgentId, LoadOrder> orders_;  // that are yet to be answered
  std::map<uint64_t, LoadAnswer::End> answers_;
};

}  // namespace graylink::service
