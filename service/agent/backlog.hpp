#pragma once

#include <map>
#include <span>
#include <string>

#include "service/agent/probers.hpp"

namespace graylink::service {

// Sums a span of measurements into observation lines that need no hub to be understood, for the
// spool.
class Backlog {
 public:
  void add(std::span<const verbs::Prober::Results> results, const Probers& probers,
           const std::string& host);
  void add(std::span<const PortRecord> ports);
  // Of these it keeps the syscall tracer's events, which nothing would tell again.
  void add(std::span<const Record> records);

  // The lines, with the NICs and the paths that they need; empty if nothing was measured.
  std::string lines(const Probers& probers) const;

 private:
  std::map<std::pair<uint32_t, uint32_t>, Observation> probes_;  // by task and size
  std::map<std::string, NicRecord> nics_;                        // by default name
  std::map<std::string, PortRecord> ports_;                      // likewise
  std::string events_;
};

}  // namespace graylink::service
