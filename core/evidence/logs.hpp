#pragma once

#include "core/evidence/circuit_log.hpp"
#include "core/evidence/drift_log.hpp"
#include "core/evidence/driver_log.hpp"
#include "core/evidence/event_log.hpp"
#include "core/evidence/job_log.hpp"

namespace graylink {

// What the evidence holds besides flows and ports. Each log sums the records of one subject.
struct Logs {
  DriverLog drivers;
  EventLog events;
  CircuitLog circuits;
  JobLog jobs;
  DriftLog drift;
};

}  // namespace graylink
