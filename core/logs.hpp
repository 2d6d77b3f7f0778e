#pragma once

#include "core/circuits/circuit_log.hpp"
#include "core/drift/log.hpp"
#include "core/driver/driver_log.hpp"
#include "core/jobs/job_log.hpp"

namespace graylink {

// What the evidence holds besides flows and ports. Each log sums the records of one subject.
struct Logs {
  DriverLog drivers;
  CircuitLog circuits;
  JobLog jobs;
  DriftLog drift;
};

}  // namespace graylink
