#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/records/kind.hpp"
#include "core/topology/forwarding_table.hpp"
#include "core/topology/topology.hpp"

// Records of how the fabric is set up and what it can carry. docs/fabrics.md has their JSON.
namespace graylink {

namespace drift {

// How one physical port is set up.
struct Settings {
  static constexpr size_t kMaxValues = 32;
  static constexpr size_t kMaxAliases = 1024;

  std::optional<double> t;
  NicIdentity nic;
  std::string model;
  std::map<std::string, std::string> values;  // "firmware", "mtu"...; what is unknown is absent
  std::vector<std::string> aliases;  // the names and addresses of the pods' functions on this port
  bool has_no_address = false;
  bool of_baseline = false;
};

// What RDMA writes achieved on the 5-tuple of one leg of a probe, with its links to themselves.
struct Transfer {
  std::string src;
  std::string dst;
  std::optional<uint16_t> sport;
  double gbps = 0;
  std::optional<double> expected_gbps;
};

// What was normal in an earlier recording.
struct Baseline {
  struct RoundTrip {
    uint32_t links = 0;  // one way; 0 from a NIC to itself
    uint32_t size = 0;
    bool software_clock = false;
    double us = 0;
  };

  static constexpr size_t kMaxRoundTrips = 1024;

  std::vector<RoundTrip> round_trips;
  std::optional<double> gbps;
};

}  // namespace drift

struct DriftRecord {
  std::variant<drift::Settings, drift::Transfer, drift::Baseline, ForwardingTable> content;
};

namespace drift {

// "392.1 Gb/s", "4.2 Mb/s"
std::string format_gbps(double gbps);

}  // namespace drift

bool read_kind(std::string_view kind, const JsonValue& json, DriftRecord& record);
nlohmann::ordered_json to_json(const DriftRecord& record);

}  // namespace graylink
