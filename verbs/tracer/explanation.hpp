#pragma once

#include <cstdint>
#include <string>

#include "core/records/driver_record.hpp"

namespace graylink::tracer {

using Blame = DriverRecord::Blame;

// Why something went wrong, in words for someone who does not read kernel code.
struct Explanation {
  std::string kind;  // of mismatch; empty for a failure that shows none
  Blame blame = Blame::unknown;
  std::string cause;
  std::string next_step;
  bool needs_peer = false;

  void add_to(DriverRecord& record) const {
    if (record.event == DriverRecord::Event::mismatch) record.kind = kind;
    record.blame = blame;
    record.cause = cause;
    record.next_step = next_step;
    record.needs_peer = needs_peer;
  }
};

constexpr const char* kReportTheDriver =
    "Drain this host, keep its kernel log (`dmesg -T`), and send both it and this report to the "
    "NIC's vendor. `graylink trace --function` looks deeper into the driver.";

// To the millisecond.
inline double rounded_seconds(uint64_t ns) {
  const uint64_t milliseconds = ns / 1'000'000;
  return static_cast<double>(milliseconds) / 1e3;
}

// Turns the kernel's monotonic time into Unix seconds.
struct Epoch {
  double seconds = 0;

  double at(uint64_t ns) const { return seconds + static_cast<double>(ns) / 1e9; }
};

}  // namespace graylink::tracer
