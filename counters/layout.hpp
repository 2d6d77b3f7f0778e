#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graylink::counters {

// Where readings come from. Each source is read, and fails, on its own.
enum class Source : uint8_t {
  state,            // the port's state and rate, and its PCIe link
  counters,         // sysfs counters/, which InfiniBand defines
  counters_ext,     // their 64-bit copies in old OFED
  hw_counters,      // the driver's own, by RDMA netlink or from sysfs
  device_counters,  // the same for a whole device, listed under its first port
  qp_sets,
  netdev,  // what the kernel keeps for any Ethernet interface
  ethtool,
  fec,
  module,
  snmp,
  prometheus,
  settings,
  mlxlink,
  switch_table,  // of a switch's command line
};

std::string_view name_of(Source source);

struct Counter {
  std::string name;    // the driver's, with "#2", "#3"... on a name that repeats
  std::string metric;  // matches [a-z_][a-z0-9_]*, and is unique in its layout
  bool gauge = false;
  bool per_queue = false;           // one Ethernet ring's share of a total
  bool understood = false;          // has a shared meaning
  std::optional<uint64_t> ceiling;  // where it sticks until it is cleared
};

// The names of one source's counters and what they mean. It is worked out once, and shared by every
// sweep and every port with those names.
struct Layout {
  // A counter's part in a row of the table of meanings.
  struct Term {
    uint32_t counter = 0;
    uint16_t rule = 0;
    bool subtracted = false;
    std::optional<uint8_t> priority;  // of a counter that is kept for each
  };

  static std::shared_ptr<const Layout> of(Source source, const std::vector<std::string>& names);

  std::vector<Counter> counters;
  std::vector<Term> terms;
};

// One valid metric name for each of `names`, all different, whatever bytes those hold.
std::vector<std::string> metric_names(const std::vector<std::string>& names);

bool is_per_queue(std::string_view ethtool_name);

}  // namespace graylink::counters
