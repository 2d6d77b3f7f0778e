#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/evidence/tally.hpp"
#include "core/records/record.hpp"
#include "verbs/endpoint.hpp"

// The one exchange between an agent and its hub: the agent reports, and the hub says what to do.
namespace graylink::service {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

constexpr uint8_t kProtocolVersion = 2;  // of the messages in agent.proto
constexpr std::string_view kSyncPath = "/api/v1/sync";
constexpr std::string_view kObservationsPath = "/api/v1/observations";
constexpr uint32_t kMaxRanks = 65'536;
constexpr size_t kMaxNicsPerAgent = 256;
constexpr size_t kMaxReportRecordBytes = size_t{1} << 20;
constexpr std::chrono::milliseconds kReportPeriod{1000};

// What rarely changes about an agent. It is sent when it does, and when the hub asks.
struct Introduction {
  std::string release;
  std::vector<verbs::Endpoint> nics;
  std::vector<NicIdentity> counted;   // the ports whose counters it reads
  std::string neighbours;             // what LLDP says, as a topology record; or empty
  std::vector<std::string> problems;  // a port or a sensor that cannot be used, and why
  std::optional<verbs::ClassHint> job_class;
};

// One size of one task's probes since the last report.
struct TaskTally {
  uint32_t task = 0;
  bool large = false;
  Tally tally;
};

struct Footprint {
  float cpu_ratio = 0;  // of one core
  uint64_t resident_bytes = 0;
  uint64_t spooled_bytes = 0;
};

struct AgentReport {
  uint32_t rank = 0;
  uint32_t ranks = 0;  // of a check; 0 from `graylink agent`
  std::string host;
  std::string scope;      // the devices that it was given; tells the agents of one host apart
  uint64_t instance = 0;  // tells apart two processes that claim to be one agent
  uint64_t sequence = 0;  // a report that is sent again keeps its number, and counts once
  uint64_t tasks_version = 0;
  std::optional<Introduction> introduction;

  float interval_s = 0;  // since the last report was made
  std::vector<TaskTally> tallies;
  std::vector<Observation> samples;       // in a check, the probes that each tally sums
  std::vector<Observation> observations;  // paths that have changed, and mirrored flows
  std::vector<PortRecord> ports;
  bool stalled = false;   // as verbs::Prober::Results has it
  bool finished = false;  // it has measured its last
  Footprint footprint;
  std::string records;  // what the other sensors have to say, as JSON lines
  std::string load;     // a LoadAnswer, in `check --load`
};

struct Assignment {
  uint64_t prober = 0;  // the key of the NIC to send from, which changes when that is opened again
  verbs::ProbeTask task;
};

struct HubOrders {
  enum class Phase { gather, probe, finish, leave };

  Phase phase = Phase::gather;
  uint32_t report_after_ms = 0;
  bool introduce = false;  // the hub wants the introduction again, and every path
  uint64_t tasks_version = 0;
  std::optional<std::vector<Assignment>> assignments;  // all of them, if the agent's are not these
  double packets_per_second = 1;                       // for each NIC
  uint8_t exit_status = 0;                             // when leaving
  std::string load;                                    // a LoadOrder
  uint32_t trace_round = 0;  // when it changes, every path is traced again
};

// Takes as many of the records as fit in a report. The rest are for the next, up to a limit.
std::string take_report_lines(std::vector<Record>& records);

std::string encode(const Introduction& introduction);
std::string encode(const AgentReport& report);
std::string encode(const HubOrders& orders);
AgentReport decode_report(std::string_view bytes);
HubOrders decode_orders(std::string_view bytes);

}  // namespace graylink::service
