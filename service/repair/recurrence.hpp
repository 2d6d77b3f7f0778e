#pragma once

#include "service/export/views.hpp"
#include "service/repair/incident_log.hpp"
#include "service/repair/port_history.hpp"

namespace graylink::service {

// What has happened more than once in the week up to some time.
struct Recurrences {
  std::map<uint64_t, size_t> times;  // by open finding, if it is not the first at its place
  std::vector<SuspectCable> suspects;
};

// A cable is suspect after two incidents or three link-downs, until it is repaired or gets a new
// module.
Recurrences recurrences_of(const IncidentLog& incidents, const PortHistory& ports,
                           const Topology& fabric, double now);

}  // namespace graylink::service
