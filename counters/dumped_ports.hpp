#pragma once

#include "counters/dump_reader.hpp"
#include "counters/increments.hpp"

namespace graylink::counters {

// All that some dumps say about one port.
struct DumpedPort {
  std::string host;  // empty if unknown
  PortTotals first;  // the sources that were dumped more than once, as they were at first
  PortTotals last;
  std::optional<double> seconds;  // between the two

  std::optional<Increments> increments() const;
};

struct DumpedPorts {
  std::vector<DumpedPort> ports;
  std::vector<std::string> warnings;
};

// Sorts dumps by port. They are in order of time unless dates say otherwise. Those that name no
// port are one port if they share a file, or if their counters could be one port's.
DumpedPorts gather_ports(std::vector<DumpFile> files);

}  // namespace graylink::counters
