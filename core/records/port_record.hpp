#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/records/kind.hpp"
#include "core/topology/topology.hpp"

namespace graylink {

// What a counter means, whatever its driver calls it. docs/formats.md says where each one rises.
enum class Count : uint8_t {
  tx_packets,
  rx_packets,
  tx_bytes,
  rx_bytes,
  // The RDMA transport. These cover a packet's whole path.
  gaps_seen,
  naks_received,
  timeouts,
  duplicates,
  retries_exceeded,
  rnr,
  failed_completions,
  icrc_errors,
  ecn_marks,
  cnp_sent,
  cnp_received,
  // The cable, as it arrives at this port.
  crc_errors,
  symbol_errors,
  rx_errors,      // damaged frames, of no stated kind
  remote_errors,  // frames that an earlier hop marked as bad
  fec_corrected_bits,
  fec_corrected_blocks,
  fec_uncorrected,
  rx_bits,
  link_downs,
  link_recoveries,
  // Queues.
  pauses_sent,
  pauses_received,
  pause_sent_us,
  pause_received_us,
  pause_storms,
  rx_discards,
  tx_discards,
  tx_wait,
  pcie_stalls,
  // Calls that failed in the driver, and states that it and an application disagree on.
  driver_errors,
  rx_frames,  // of every protocol, where `rx_packets` counts only RDMA's
};
constexpr size_t kCountKinds = static_cast<size_t>(Count::rx_frames) + 1;

std::string_view name_of(Count count);
std::optional<Count> count_named(std::string_view name);

struct PcieLink {
  double gts = 0;  // gigatransfers a second
  uint8_t width = 0;

  bool operator==(const PcieLink&) const = default;
};

// The lane that is nearest to, or furthest past, the module's own warning limits.
struct Light {
  static constexpr double kDarkDbm = -40;  // stands for no light at all

  double dbm = 0;
  std::optional<double> low_dbm;
  std::optional<double> high_dbm;

  bool operator==(const Light&) const = default;
};

// A pluggable module: an optic, or the end of a cable. What is unknown is empty.
struct Transceiver {
  static constexpr size_t kMaxLanes = 8;

  std::string name;  // its vendor and part number
  std::string serial;
  std::optional<double> celsius;
  std::optional<double> max_celsius;  // its own warning limit
  // For each lane in use.
  std::vector<double> rx_dbm;
  std::vector<double> tx_dbm;
  std::vector<double> bias_ma;

  bool operator==(const Transceiver&) const = default;
};

// Among a port's `others`, fec_bin_N counts the codewords that had N wrong symbols.
constexpr std::string_view kFecBinPrefix = "fec_bin_";

// The state of one port of a NIC or a switch, and what it counted in one interval. Whatever is
// unknown is absent, never zero.
struct PortRecord {
  std::optional<double> t;  // Unix seconds at the end of the interval, by the sender's clock
  std::optional<double> interval_s;
  Node::Kind kind = Node::Kind::nic;
  std::string node;   // a name or an address
  std::string port;   // a switch's
  std::string model;  // ports of one model in one role should run alike

  std::map<Count, uint64_t> counts;        // increments, never totals
  std::map<std::string, uint64_t> others;  // increments of counters with no shared meaning

  std::optional<bool> up;
  std::optional<double> rate_gbps;
  std::optional<PcieLink> pcie;
  std::optional<PcieLink> max_pcie;  // the most that the device can do
  std::optional<Light> rx_light;
  std::optional<Light> tx_light;
  std::optional<Transceiver> module;

  bool operator==(const PortRecord&) const = default;
};

bool read_kind(std::string_view kind, const JsonValue& json, PortRecord& record);
nlohmann::ordered_json to_json(const PortRecord& record);

}  // namespace graylink
