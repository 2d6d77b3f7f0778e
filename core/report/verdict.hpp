#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/findings/finding.hpp"

namespace graylink {

enum class Status { healthy, degraded, unknown };

// What the flows over one link saw, leaving out those that a finding elsewhere explains.
struct LinkReading {
  float packets = 0;
  float lost = 0;
  float delay_us = 0;  // how much slower than their peers they were
  bool timed = false;  // whether delay_us is known
};

struct Period {
  double begin = 0;
  double end = 0;
  std::vector<LinkReading> links;  // by LinkId
};

// What one 5-tuple saw: in a Monitor lately, and otherwise in all of the evidence.
struct FlowReading {
  NodeId src = 0;
  NodeId dst = 0;
  float sent = 0;
  float lost = 0;
  float rtt_us = 0;     // 0 if it was not timed
  float delay_us = 0;   // how much slower than its peers it was
  float lost_back = 0;  // the part of `lost` that was on the way back, as far as can be told
  bool is_round_trip = false;
};

// Several findings of one symptom that share a place.
struct FindingGroup {
  std::string name;  // the `group` of each
  std::string headline;
};

// One line of a timeline across hosts.
struct Moment {
  enum class Role { cause, effect, context };

  std::optional<double> t;  // Unix seconds
  Role role = Role::context;
  std::string who;
  std::string text;
  uint64_t count = 1;
  std::string source;  // "FILE:LINE" of the first
};

struct Verdict {
  Status status = Status::unknown;
  std::string reason;  // why the status is unknown, to follow "Unknown: "
  std::vector<Finding> findings;
  std::vector<FindingGroup> groups;
  std::vector<Finding> doubts;  // too weak to blame anything; more probes would settle them
  std::vector<LinkId> unobserved;
  std::vector<LinkId> to_test;  // cables that follow-ups aim at, though nothing points to them
  std::vector<std::string> notes;

  // As declared, or as traced. It is never null, and its ids hold for this verdict only.
  std::shared_ptr<const Topology> fabric = std::make_shared<const Topology>();
  std::vector<Period> periods;  // in order
  std::vector<FlowReading> flow_readings;
  uint64_t flows = 0;
  uint64_t packets = 0;
  std::optional<double> typical_rtt_us;
  std::optional<double> least_delay_us;   // a smaller added delay would have passed as normal
  std::optional<double> least_rate_loss;  // as would a cable that lost less of its rate
  std::optional<double> sending_us;       // what a typical link takes over a large probe

  std::string answer;  // to a narrower question: "Not the network: ...", or how one cable is
  // From the logs of a job and its hosts.
  std::vector<Moment> timeline;
  std::vector<std::string> next_steps;  // of a verdict without findings
};

std::string_view name_of(Status status);

nlohmann::ordered_json to_json(const Finding& finding);
nlohmann::ordered_json to_json(const Verdict& verdict);

// The verdict as indented JSON, without a final newline.
std::string to_json_text(const Verdict& verdict);

}  // namespace graylink
