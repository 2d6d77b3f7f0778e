#pragma once

#include "counters/prometheus.hpp"

namespace graylink::counters {

// How the last poll of a switch went.
struct SwitchStatus {
  std::string name;
  std::string problem;  // empty if it answered
  double duration_s = 0;
};

// Polls the ports of switches by SNMP or from Prometheus, all at once and on threads of its own, so
// that a switch that does not answer holds up nothing. It is used as a Collector is, and its sweeps
// go to port_records() likewise.
class SwitchPoller {
 public:
  // Reads the file of switches that docs/counters.md describes. Throws Error if it is bad.
  SwitchPoller(const std::string& path, const ConnectPrometheus& connect);
  ~SwitchPoller();

  void start();
  Sweep collect(std::chrono::milliseconds timeout = {});

  Sweep sweep(std::chrono::milliseconds timeout) {
    start();
    return collect(timeout);
  }

  // Of the switches whose first poll has ended.
  std::vector<SwitchStatus> statuses() const;

 private:
  class Switches;
  std::unique_ptr<Switches> switches_;
};

}  // namespace graylink::counters
