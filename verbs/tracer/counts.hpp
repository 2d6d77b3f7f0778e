#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace graylink::tracer {

// What the tracer has counted since it started.
struct TraceCounts {
  struct Verb {
    std::string name;
    uint64_t calls = 0;
    double seconds = 0;
    std::vector<uint64_t> buckets;  // the calls that took under 1, 4, 16 ... µs, and the rest
  };
  struct Hook {
    std::string module;
    std::string function;
    std::string method;
    int64_t fired = -1;  // not counted for an entry point
  };
  using Triple = std::tuple<std::string, std::string, std::string>;

  std::vector<Verb> verbs;                // those that were called
  std::map<Triple, uint64_t> errors;      // by device, verb and errno
  std::map<Triple, uint64_t> probes;      // the harmless ones, likewise
  std::map<Triple, uint64_t> mismatches;  // by device, kind and blame
  std::vector<Hook> hooks;
  uint64_t hangs = 0;
  uint64_t messages = 0;  // all that the kernel sent to user space
  uint64_t suppressed = 0;
  uint64_t unrecorded = 0;
  uint64_t overflows = 0;
};

}  // namespace graylink::tracer
