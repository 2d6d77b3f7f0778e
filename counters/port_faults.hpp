#pragma once

#include <span>

#include "core/records/event_record.hpp"
#include "counters/dumped_ports.hpp"

// The faults that one look at a host's ports shows, with no counter rising.
namespace graylink::counters {

// What mlxlink complains of, and optics that send and receive nothing.
std::vector<EventRecord> module_faults(const DumpedPort& port);

// The NICs that are down although most of their siblings are active: those of the same name on
// other hosts, or else those of the same model on the same host.
std::vector<EventRecord> lone_down_ports(std::span<const PortRecord> ports);

}  // namespace graylink::counters
