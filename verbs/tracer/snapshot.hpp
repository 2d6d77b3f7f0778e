#pragma once

#include <set>

#include "verbs/tracer/explanation.hpp"
#include "verbs/tracer/kernel_view.hpp"
#include "verbs/tracer/tables.hpp"

namespace graylink::tracer {

// Both sides at about one time. They are read in the order of the members.
struct Snapshot {
  uint64_t at_ns = 0;
  Epoch epoch;
  std::set<uint32_t> changing;  // processes in a call that will change their beliefs
  std::set<uint32_t> dead;      // openers of contexts that have exited
  Beliefs beliefs;
  KernelView kernel;
  bool sees_closing = true;  // otherwise no context is ever marked as closed
  bool is_last = false;      // nothing can wait for another
};

// An event about what one process believes.
inline DriverRecord mismatch_record(const Snapshot& now, uint32_t pid, const std::string& device) {
  return {.event = DriverRecord::Event::mismatch,
          .t = now.epoch.at(now.at_ns),
          .device = device,
          .pid = pid == 0 ? std::nullopt : std::optional(pid)};
}

constexpr const char* kUnknownBelief = "unknown";

}  // namespace graylink::tracer
