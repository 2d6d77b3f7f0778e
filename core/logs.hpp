#pragma once

#include "core/driver/driver_log.hpp"

namespace graylink {

// What the evidence holds besides flows and ports. Each log sums the records of one subject.
struct Logs {
  DriverLog drivers;
};

}  // namespace graylink
