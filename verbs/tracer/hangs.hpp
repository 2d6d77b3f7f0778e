#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "verbs/tracer/explanation.hpp"
#include "verbs/tracer/tables.hpp"

namespace graylink::tracer {

// Finds the calls that have not returned. Each is reported once a minute for as long as it hangs.
class HangWatch {
 public:
  explicit HangWatch(uint64_t patience_ns, std::string proc_root = "/proc")
      : patience_ns_(patience_ns), proc_root_(std::move(proc_root)) {}

  // Each record comes with the node of its device.
  std::vector<std::pair<DriverRecord, uint32_t>> look(std::span<const ThreadState> threads,
                                                      uint64_t now_ns, Epoch epoch);

 private:
  uint64_t patience_ns_;
  std::string proc_root_;
  std::map<std::pair<uint32_t, uint64_t>, uint64_t> reported_ns_;  // by thread and start
};

}  // namespace graylink::tracer
