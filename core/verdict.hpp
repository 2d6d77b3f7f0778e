#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology.hpp"

namespace graylink {

enum class Status { healthy, degraded, unknown };
enum class Symptom { delay, loss, unreachable, absent };
enum class Cause { added_delay, reduced_rate, silent_drop, slow_host, undetermined };

// Something that can be at fault.
struct Suspect {
  enum class Kind { link, network_switch, nic, host };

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
};

struct Finding {
  Suspect suspect;
  std::vector<Suspect> alternatives;  // those that the evidence cannot tell from the suspect
  Symptom symptom = Symptom::delay;
  Cause cause = Cause::undetermined;
  double confidence = 0;  // that the suspect or one of the alternatives is at fault
  std::optional<double> added_delay_us;
  std::optional<double> loss_rate;
  bool large_packets = false;  // the size of the fault holds for large packets, and small do better
  std::vector<std::string> evidence;
  std::vector<std::string> next_steps;

  // Whether the only alternative, if there is one, is the other direction of the same cable.
  bool names_one_cable() const;
  bool direction_is_known() const;
};

struct Verdict {
  Status status = Status::unknown;
  std::vector<Finding> findings;
  std::vector<LinkId> unobserved;
  std::vector<std::string> notes;

  Topology fabric;  // as declared, or as traced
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
