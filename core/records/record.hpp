#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/records/port_record.hpp"
#include "core/topology/topology.hpp"

// What sensors tell the core. docs/formats.md describes each record as a line of JSON.
namespace graylink {

// A switch on a path, by name or address, and the port that the packet came in by.
// Empty strings are unknown.
struct Hop {
  std::string name;
  std::string port;

  auto operator<=>(const Hop&) const = default;
};

using Path = std::vector<Hop>;

// What happened to one 5-tuple during one interval. With a path and no counts, it tells the path
// of that 5-tuple to every other record.
struct Observation {
  enum class Kind {
    flow,   // `lost` counts packets from src to dst
    probe,  // `lost` counts round trips
  };
  enum class Clock { unstated, software, hardware };

  Kind kind = Kind::flow;
  std::optional<double> t;  // Unix seconds, by the sender's clock
  std::optional<double> interval_s;
  std::string src;  // a NIC's name or address
  std::string dst;
  std::optional<uint16_t> sport;
  std::optional<uint16_t> return_sport;
  std::optional<uint32_t> flow_label;  // tells flows apart where the source port is unknown
  std::optional<uint32_t> size;        // payload bytes a packet
  std::optional<uint8_t> tclass;

  uint64_t sent = 0;
  uint64_t lost = 0;
  // The lost round trips whose direction is known. Their sum is at most `lost`.
  std::optional<uint64_t> lost_forward;
  std::optional<uint64_t> lost_return;
  // Of `lost`, those among four or more in a row. A loss is known only a second or two after the
  // packets around it have been counted, so counts by time blur a short outage, and this does not.
  uint64_t lost_in_runs = 0;

  // Round trips over `path` and `return_path`, for either kind, without the responder's own time.
  std::vector<double> rtt_us;
  std::vector<double> responder_us;
  std::vector<double> prober_us;
  Clock clock = Clock::unstated;

  std::optional<Path> path;
  std::optional<Path> return_path;

  bool has_counts() const { return sent > 0 || !rtt_us.empty(); }
  bool operator==(const Observation&) const = default;
};

// Says which NIC the other records mean by `name`.
struct NicRecord {
  std::string name;
  NicIdentity identity;
};

// A host that should have reported and did not.
struct AbsenceRecord {
  std::string name;
  std::string reason;
};

// The first line of a recording.
struct RecordingHeader {
  static constexpr uint64_t kVersion = 1;

  uint64_t version = kVersion;
};

// The topology that was declared when a recording was made.
struct TopologyRecord {
  Topology topology;
};

// A kind that this release does not know. It is counted and skipped.
struct UnknownRecord {
  std::string kind;
};

// Each of these subjects has a folder of its own in core/. Their records are large and rare, so a
// Record holds them by a pointer, which is never null.
struct JobRecord;      // what a job saw of its own transfers
struct DriverRecord;   // what went wrong in an RDMA driver
struct CircuitRecord;  // what TCP saw between two sites
struct DriftRecord;    // how a NIC is set up, and what it can carry

template <class T>
using Boxed = std::shared_ptr<const T>;

using Record = std::variant<Observation, PortRecord, NicRecord, AbsenceRecord, RecordingHeader,
                            TopologyRecord, UnknownRecord, Boxed<JobRecord>, Boxed<DriverRecord>,
                            Boxed<CircuitRecord>, Boxed<DriftRecord>>;

// The record of this subject, or null.
template <class T>
const T* unbox(const Record& record) {
  const auto* boxed = std::get_if<Boxed<T>>(&record);
  return boxed == nullptr ? nullptr : boxed->get();
}

}  // namespace graylink
