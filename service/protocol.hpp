#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/record.hpp"
#include "verbs/endpoint.hpp"

// The one exchange between an agent and its hub: the agent reports, and the hub says what to do.
namespace graylink::service {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

constexpr uint32_t kProtocolVersion = 1;
constexpr std::string_view kSyncPath = "/api/v1/sync";
constexpr uint32_t kMaxRanks = 65'536;
constexpr size_t kMaxNicsPerAgent = 256;

struct AgentReport {
  uint32_t rank = 0;
  uint32_t ranks = 1;
  std::string host;
  uint64_t instance = 0;  // tells two processes that claim one rank apart
  uint64_t sequence = 0;  // a report that is sent again keeps its number, and counts once

  std::vector<verbs::Endpoint> nics;  // in the first report only
  std::string problem;                // why there are none

  uint32_t tasks_received = 0;
  std::vector<Observation> observations;
  bool disturbed = false;  // as verbs::Prober::Results has it
  bool finished = false;   // no observation follows
};

struct Assignment {
  uint32_t nic = 0;  // an index into the agent's NICs
  verbs::ProbeTask task;
};

struct HubOrders {
  enum class Phase { gather, probe, finish, leave };

  Phase phase = Phase::gather;
  std::chrono::milliseconds report_after{};
  std::vector<Assignment> assignments;  // those after the first `tasks_received`
  double packets_per_second = 1;        // for each NIC
  int exit_status = 0;                  // when leaving
};

// Carries one exchange. It throws if the hub refuses the report or cannot be reached.
using HubLink = std::function<HubOrders(const AgentReport&)>;

std::string encode(const AgentReport& report);
std::string encode(const HubOrders& orders);
AgentReport decode_report(std::string_view text);
HubOrders decode_orders(std::string_view text);

}  // namespace graylink::service
