#pragma once

#include <optional>
#include <span>

#include "core/report/verdict.hpp"
#include "sim/fabric.hpp"
#include "sim/rng.hpp"

namespace graylink::sim {

enum class FaultKind : uint8_t {
  delay,
  loss,
  corruption,
  large_loss,
  reduced_rate,
  flap,
  burst,
  black_hole,
  switch_delay,
  switch_loss,
  nic_delay,
  nic_loss,
  slow_pcie,
  shaper,
  // The rest hurt a job too, but no hardware needs replacing.
  incast,
  ecmp_collision,
  pause_storm,
  stalled_cpu,
  dead_agent,
  restarted_agent,
};
constexpr size_t kFaultKinds = static_cast<size_t>(FaultKind::restarted_agent) + 1;

std::string_view name_of(FaultKind kind);
std::optional<FaultKind> fault_named(std::string_view name);

// What a finding should give as the cause, when it has counters to go on.
std::optional<Cause> cause_of(FaultKind kind);

constexpr bool is_hardware(FaultKind kind) {
  return kind < FaultKind::incast;
}

enum class Unit { none, microseconds, share, gbps };
Unit unit_of(FaultKind kind);
double draw_size(FaultKind kind, Rng& rng);
Suspect::Kind where_of(FaultKind kind);

struct FaultRequest {
  FaultKind kind = FaultKind::delay;
  std::optional<double> size;     // in the kind's unit; drawn at random if absent
  std::optional<double> begin_s;  // else 0, but part-way for an agent that stops
  std::optional<double> end_s;
  bool spares_nics = false;  // a fault of a link is put between switches
};

// Reads "KIND[:SIZE][@START[-END]]", such as "delay:5us@10s" or "loss:0.5%".
FaultRequest parse_fault(std::string_view text);

// The kinds of fault that probes alone can show.
std::span<const FaultKind> probed_faults();

struct Span {
  double begin = 0;
  double end = 0;

  double seconds() const { return end - begin; }
};

// What a fault does, while it is active, to a packet that crosses one of these links.
struct Effect {
  std::vector<LinkId> links;
  std::optional<NodeId> loopback;  // the NIC whose probes to itself suffer too
  BySize loss{};
  BySize delay_us{};
  double tuples = 1;  // the share of 5-tuples that it touches
  double queued = 0;  // the chance of a wait
  double queue_us = 0;
  double spacing_us = 0;  // the closest that it lets a train through
};

struct Fault {
  FaultKind kind = FaultKind::delay;
  Suspect::Kind where = Suspect::Kind::link;
  uint32_t id = 0;  // a link, a node, or an index into the fabric's hosts
  bool both_ways = false;
  double size = 0;
  std::optional<double> end_s;  // if it is mended
  std::vector<Span> episodes;   // in order, and at least one
  std::vector<Effect> effects;

  // The share of this time in which it is active.
  double activity(Span time) const;
};

}  // namespace graylink::sim
