#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/topology/routing.hpp"

namespace graylink {

// Packets are small or large, and a value of this type has one entry for each.
template <class T>
using BySize = std::array<T, 2>;
constexpr size_t kSmall = 0;
constexpr size_t kLarge = 1;

// Packets of unknown size count as large.
constexpr size_t size_class(uint32_t bytes) {
  return bytes == 0 || bytes >= 512 ? kLarge : kSmall;
}

constexpr double kHeaderBytes = 66;  // Ethernet to ICRC, around a UD payload over IPv4

// What the cables add to each flow's round trip, in µs, for as many flows as that is known.
using CableDelays = std::span<const BySize<float>>;

constexpr uint32_t kNone = UINT32_MAX;

// One 5-tuple on the fabric. Its small and large packets take one path, and stand or fall together.
struct Flow {
  enum class Kind : uint8_t {
    passive,  // packets that were counted one way
    probe,
    job,      // a QP's own completions and timeouts
    timeout,  // in a log, which does not tell how many other packets got through
  };

  Kind kind = Kind::passive;
  NodeId src = 0;
  NodeId dst = 0;
  uint32_t tuple = 0;  // shared with the flows of the same 5-tuple at further sizes
  int32_t tclass = 0;
  uint8_t work_class = 0;  // of a job's completions, as JobLog::Cohort has it
  BySize<uint32_t> bytes{};
  BySize<uint32_t> source{kNone, kNone};  // among the evidence's flows
  bool round_trip = false;
  Route forward;
  Route back;  // empty unless the flow has round trips

  bool is_probe() const { return kind == Kind::probe; }
  bool is_job() const { return kind == Kind::job; }
  bool is_timeout() const { return kind == Kind::timeout; }
  // Whether a packet that it counts as lost may have been lost on the way back.
  bool loses_both_ways() const { return kind != Kind::passive; }
};

// Where the counters of one port belong.
struct PortPlace {
  NodeId node = 0;
  std::optional<LinkId> inbound;
};

struct Host {
  std::string name;
  std::vector<NodeId> nics;
  bool probes = false;   // its agent has sent probes
  bool answers = false;  // others have sent it probes
};

// The evidence with every name resolved: what inference works on.
struct FlowTable {
  std::shared_ptr<const Topology> fabric;
  std::unique_ptr<Router> router;
  std::vector<Host> hosts;
  std::vector<uint32_t> host_of;  // by NIC

  std::vector<Flow> flows;
  std::vector<uint32_t> places;  // by the evidence's flow: one of `flows`, or kNone
  std::vector<PortPlace> ports;  // by the evidence's port; the newest may be missing

  std::vector<NodeId> isolated;  // NICs that reach no one while the NICs that they tried do
  std::vector<std::string> notes;
  uint64_t revision = 0;  // rises whenever the flows change
};

}  // namespace graylink
