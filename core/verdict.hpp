#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology.hpp"

namespace graylink {

enum class Status { healthy, degraded, unknown };

enum class Symptom {
  delay,
  loss,
  errors,  // counted by a port, whether or not a flow has lost a packet
  down,    // the port is down, or went down
  rate,    // a port or its PCIe link runs below its siblings
  light,   // optical power is outside the module's limits
  pause,
  unreachable,
  absent,
  straggler,  // a rank is slow between its transfers, and the network is not
  bandwidth,  // it carries less than its siblings, or than was expected
};

enum class Cause {
  corruption,
  silent_drop,
  reduced_rate,
  added_delay,
  congestion,
  pause_storm,
  flap,
  slow_host,
  driver,
  undetermined,
  small_mtu,
};

// Something that can be at fault.
struct Suspect {
  enum class Kind { link, network_switch, nic, host };

  static constexpr uint32_t kOffFabric = UINT32_MAX;  // the id of a circuit between sites

  Kind kind = Kind::link;
  uint32_t id = 0;   // a link or a node of the verdict's fabric; a host has none
  std::string name;  // all but links
  std::string from;  // links only; a port is empty when unknown
  std::string to;
  std::string from_port;
  std::string to_port;
  double probability = 0;  // that this one, of a finding's suspects, is at fault

  static Suspect of_link(const Topology& fabric, LinkId link);
  static Suspect of_node(const Topology& fabric, NodeId node);

  // "leaf1 → spine2", "switch leaf1"
  std::string label() const;
  bool is_reverse_of(const Suspect& other) const;
  bool is_fabric_link() const { return kind == Kind::link && id != kOffFabric; }
};

// A job whose transfers cross a finding. What is unknown is empty.
struct JobImpact {
  std::string slurm_job;
  std::string pod;
  std::string user;
  std::string program;
  std::optional<double> slowdown;  // how many times as long those transfers take as their like

  bool operator==(const JobImpact&) const = default;
};

struct Finding {
  uint64_t id = 0;  // a Monitor's finding keeps it for as long as it is open
  Suspect suspect;
  std::vector<Suspect> alternatives;  // those that the evidence cannot tell from the suspect
  Symptom symptom = Symptom::delay;
  Cause cause = Cause::undetermined;
  double confidence = 0;  // that the suspect or one of the alternatives is at fault
  std::optional<double> added_delay_us;
  std::optional<double> loss_rate;
  bool large_packets = false;  // the size of the fault holds for large packets, and small do better
  std::optional<double> began;  // by the evidence's clock, if it was not there from the start
  std::optional<double> ended;
  std::vector<std::string> evidence;
  std::vector<std::string> next_steps;
  std::vector<JobImpact> jobs;

  // Whether the only alternative, if there is one, is the other direction of the same cable.
  bool names_one_cable() const;
  bool direction_is_known() const;
};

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
  float rtt_us = 0;    // 0 if it was not timed
  float delay_us = 0;  // how much slower than its peers it was
};

struct Verdict {
  Status status = Status::unknown;
  std::vector<Finding> findings;
  std::vector<Finding> doubts;  // too weak to blame anything; more probes would settle them
  std::vector<LinkId> unobserved;
  std::vector<std::string> notes;

  // As declared, or as traced. It is never null, and its ids hold for this verdict only.
  std::shared_ptr<const Topology> fabric = std::make_shared<const Topology>();
  std::vector<Period> periods;  // in order
  std::vector<FlowReading> flow_readings;
  uint64_t flows = 0;
  uint64_t packets = 0;
  std::optional<double> typical_rtt_us;
  std::optional<double> least_delay_us;  // a smaller added delay would have passed as normal
};

std::string_view name_of(Status status);
std::string_view name_of(Symptom symptom);
std::string_view name_of(Cause cause);
std::string_view name_of(Suspect::Kind kind);

// The verdict as indented JSON, without a final newline.
std::string to_json_text(const Verdict& verdict);

}  // namespace graylink
