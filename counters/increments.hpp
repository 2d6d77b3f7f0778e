#pragma once

#include "core/records/record.hpp"
#include "counters/totals.hpp"

// Turns two readings of a port into what it counted in between.
namespace graylink::counters {

// A record for each port of `after`, in its order. A NIC is named HOST/PORT, as its NicRecord is.
// A pod's function is counted with its physical port, and a port that Prometheus has not scraped
// again is left out.
// A port that `before` lacks gives its state alone, so an empty `before` is a good start.
std::vector<PortRecord> port_records(const Sweep& before, const Sweep& after,
                                     const std::string& host);

// The time between two sweeps, or between the readings' own timestamps if they have them.
double seconds_between(const PortTotals& before, const PortTotals& after, double between_sweeps);

NicRecord nic_record(const PortIdentity& port, const std::string& host);

// How far one counter rose. It points into the later PortTotals.
struct Rise {
  Total total;
  std::optional<uint64_t> by;  // empty if unreadable, saturated or cleared
  bool fell = false;           // and not by a wrap
};

struct Increments {
  std::vector<Rise> rises;  // of the counters that both have, without gauges
  std::map<Count, uint64_t> counts;
};

// Without `seconds`, only a small step across 2^32 is treated as a wrap.
Increments increments(const PortTotals& before, const PortTotals& after,
                      std::optional<double> seconds);

// The port's state and increments, with no time.
PortRecord port_record(const PortTotals& port, const Increments& increments,
                       const std::string& host);

}  // namespace graylink::counters
