#pragma once

#include <chrono>

#include "core/records/event_record.hpp"
#include "core/records/port_record.hpp"
#include "counters/layout.hpp"

// What the ports had counted at one moment, under their drivers' names.
namespace graylink::counters {

using Clock = std::chrono::steady_clock;

// What pods have on a physical port.
struct Pods {
  std::vector<std::string> devices;  // its virtual functions
  std::vector<std::string> addresses;
};

// Empty strings are unknown.
struct PortState {
  std::optional<bool> up;
  std::string logical;   // "ACTIVE"
  std::string physical;  // "LinkUp"
  std::optional<double> rate_gbps;
  std::optional<PcieLink> pcie;
  std::optional<PcieLink> max_pcie;   // the most that the device can do
  std::optional<PcieLink> slot_pcie;  // and the bridge above it
  std::string fec;                    // the active encoding
  std::string module;                 // its vendor and part number
  std::string serial;
  std::optional<double> celsius;
  std::optional<double> max_celsius;
  std::vector<double> bias_ma;  // by lane
  std::vector<Light> rx_lanes;
  std::vector<Light> tx_lanes;
  std::vector<std::pair<EventRecord::What, std::string>> complaints;  // of mlxlink
  std::map<std::string, std::string> settings;
  Pods pods;
};

// The lane that is nearest to, or furthest past, its limits.
std::optional<Light> worst_lane(const std::vector<Light>& lanes);

// Counters bound to some queue pairs. Their port's totals already include them.
struct QpSet {
  uint32_t id = 0;
  std::optional<uint32_t> pid;
  std::string program;
  std::vector<uint32_t> qpns;
  std::vector<std::pair<std::string, uint64_t>> counters;
};

// One read of one source.
struct Reading {
  Source source = Source::state;
  std::string interface;  // of the Ethernet sources; a bond has a reading for each member
  std::string problem;    // why it gave nothing
  std::string remark;     // why some of its values are missing
  bool stuck = false;     // a later read has not returned, so the values are old
  Clock::time_point at;
  double duration_s = 0;  // of the read; if stuck, of the one that has not returned
  uint64_t epoch = 0;     // differs between two readings whose counters cannot be compared

  std::shared_ptr<const Layout> layout;         // null if there are no counters
  std::vector<std::optional<uint64_t>> values;  // in the layout's order; empty where unreadable
  PortState state;                              // the part that this source tells
  std::vector<QpSet> qp_sets;

  bool ok() const { return problem.empty() && !stuck; }
};

// A counter's value. It points into the PortTotals that gave it.
struct Total {
  const Reading* reading = nullptr;
  const Counter* counter = nullptr;
  std::optional<uint64_t> value;  // empty if unreadable

  bool saturated() const { return value && value == counter->ceiling; }
};

// Empty strings are unknown.
struct PortIdentity {
  Node::Kind kind = Node::Kind::nic;
  std::string device;   // "mlx5_0", or a switch's name
  uint32_t number = 1;  // a switch's ifIndex
  std::string name;     // "mlx5_0", or "mlx4_0:2" on a device with several; on a switch, "swp1"
  std::string model;
  std::string firmware;
  std::string link_layer;  // "InfiniBand" or "Ethernet"
  std::string guid;
  std::string ip;
  std::string interface;
  std::vector<std::string> members;  // the physical interfaces under `interface`, or itself
  bool virtual_function = false;
};

struct PortTotals {
  PortIdentity id;
  std::vector<Reading> readings;  // of the sources that this port has

  // Each leaves out the sources that failed or are stuck.
  PortState state() const;
  std::vector<Total> totals() const;
  std::map<Count, uint64_t> meanings() const;  // the totals by shared meaning, in base units
  std::map<uint8_t, std::map<Count, uint64_t>> meanings_by_priority() const;
};

struct Sweep {
  double t = 0;  // Unix seconds
  Clock::time_point at;
  std::vector<PortTotals> ports;
};

}  // namespace graylink::counters
