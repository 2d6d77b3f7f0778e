#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology/topology.hpp"

namespace graylink {

enum class Symptom {
  delay,
  loss,
  errors,  // counted by a port, whether or not a flow has lost a packet
  down,    // the port is down, or went down
  rate,    // a cable or a PCIe link runs below its siblings
  light,   // optical power is outside the module's limits
  pause,
  unreachable,
  absent,
  straggler,  // a rank is slow between its transfers, and the network is not
  bandwidth,  // it carries less than its siblings, or than was expected
  hang,       // the other ranks of its job wait for it
  crash,      // a process failed or was killed, and took its job with it
};

// The table of causes. Each has a file of its name in causes/. Where the signatures of several fit
// equally well, the first wins.
#define GRAYLINK_CAUSES(X) \
  X(small_mtu)             \
  X(reduced_rate)          \
  X(slow_host)             \
  X(congestion)            \
  X(flap)                  \
  X(silent_drop)           \
  X(added_delay)           \
  X(corruption)            \
  X(pause_storm)           \
  X(driver)                \
  X(link_down)             \
  X(no_light)              \
  X(overheating)           \
  X(bad_module)            \
  X(pcie_errors)           \
  X(fatal_error)           \
  X(undetermined)

#define GRAYLINK_ENUMERATOR(name) name,
enum class Cause { GRAYLINK_CAUSES(GRAYLINK_ENUMERATOR) };
#undef GRAYLINK_ENUMERATOR

// Something that can be at fault.
struct Suspect {
  enum class Kind { link, network_switch, nic, host, rank };

  // The id of a circuit between sites, of a rank, and of whatever else the fabric lacks.
  static constexpr uint32_t kOffFabric = UINT32_MAX;

  Kind kind = Kind::link;
  uint32_t id = 0;   // a link or a node of the verdict's fabric; a host has none
  std::string name;  // all but links; a rank's is its host's, or empty
  std::string from;  // links only; a port is empty when unknown
  std::string to;
  std::string from_port;
  std::string to_port;
  double probability = 0;  // that this one, of a finding's suspects, is at fault
  uint32_t rank = 0;

  static Suspect of_link(const Topology& fabric, LinkId link);
  static Suspect of_node(const Topology& fabric, NodeId node);

  static Suspect of_host(std::string name) { return {.kind = Kind::host, .name = std::move(name)}; }
  static Suspect of_rank(uint32_t rank, std::string host);

  // "leaf1 → spine2", "switch leaf1"
  std::string label() const;
  bool is_reverse_of(const Suspect& other) const;
  bool is_fabric_link() const { return kind == Kind::link && id != kOffFabric; }
  bool is_fabric_node() const {
    return kind != Kind::link && kind != Kind::host && id != kOffFabric;
  }
};

// A job whose transfers cross a finding. What is unknown is empty.
struct JobImpact {
  std::string slurm_job;
  std::string pod;
  std::string user;
  std::string program;
  std::optional<double> slowdown;  // how many times as long those transfers take as their like
  // A rank's throughput before those transfers slowed and since, and the time that this has cost.
  std::optional<double> gbps_before;
  std::optional<double> gbps_during;
  std::optional<double> lost_s;

  bool operator==(const JobImpact&) const = default;
};

struct Finding {
  // What became of a live finding.
  enum class Outcome {
    open,
    recovered,   // its suspects were measured and found clean
    unmeasured,  // the evidence of the fault stopped, and so did all evidence of its suspects
    repaired,    // it was out of service, came back, and passed a test aimed at it
  };

  uint64_t id = 0;  // from a Monitor's Lifecycle; 0 in the verdict on a recording
  Suspect suspect;
  std::vector<Suspect> alternatives;  // those that the evidence cannot tell from the suspect
  Symptom symptom = Symptom::delay;
  Cause cause = Cause::undetermined;
  double confidence = 0;  // that the suspect or one of the alternatives is at fault
  std::optional<double> added_delay_us;
  std::optional<double> loss_rate;
  std::optional<double> rate_gbps;  // of a slow cable, and what it should carry
  std::optional<double> expected_gbps;
  bool large_packets = false;  // the size of the fault holds for large packets, and small do better
  std::optional<double> began;  // by the evidence's clock, if it was not there from the start
  std::optional<double> ended;
  Outcome outcome = Outcome::open;
  std::string group;  // what it shares with several other findings, if anything
  std::vector<std::string> evidence;
  std::vector<std::string> next_steps;
  std::vector<JobImpact> jobs;

  // Whether the only alternative, if there is one, is the other direction of the same cable.
  bool names_one_cable() const;
  bool direction_is_known() const;
  // The suspect link, and its reverse if the direction is unknown. None for other suspects.
  std::vector<LinkId> suspect_links() const;
};

// Symptoms that one fault may show together count as one.
enum class Family { slow, lossy, missing };
Family family_of(Symptom symptom);

// The hosts that a suspect is, or is part of, or is cabled to.
std::vector<std::string> hosts_of(const Suspect& suspect, const Topology& fabric);

// Roughly the share of its speed that a job loses to a finding, by which findings are ranked.
double harm_of(const Finding& finding);

// Draining does nothing for a busy link, busy CPUs, one job's slow rank or a host that is away.
bool is_helped_by_draining(const Finding& finding);

// Whether two suspects are the same, by their names.
bool is_same(const Suspect& a, const Suspect& b);

// Whether the suspect of one finding is among the other's.
bool overlap(const Finding& a, const Finding& b);

std::string_view name_of(Symptom symptom);
std::string_view name_of(Cause cause);
std::string_view name_of(Suspect::Kind kind);
std::string_view name_of(Finding::Outcome outcome);

// Stored findings hold these names, so a new value needs no change to a stored format.
std::optional<Symptom> symptom_named(std::string_view name);
std::optional<Cause> cause_named(std::string_view name);
std::optional<Suspect::Kind> suspect_kind_named(std::string_view name);

}  // namespace graylink
