#pragma once

#include <set>

#include "verbs/tracer/explanation.hpp"
#include "verbs/tracer/kernel_view.hpp"
#include "verbs/tracer/tables.hpp"

namespace graylink::tracer {

// The applications' and the kernel's views at about one time, read in the order of the members.
struct Snapshot {
  uint64_t at_ns = 0;
  Epoch epoch;
  std::set<uint32_t> changing;  // processes in a call that will change their view
  std::set<uint32_t> dead;      // openers of contexts that have exited
  AppViews app_views;
  KernelView kernel;
  bool sees_closing = true;  // otherwise no context is ever marked as closed
  bool is_last = false;      // nothing can wait for another
};

// A mismatch record for one process.
inline DriverRecord mismatch_record(const Snapshot& now, uint32_t pid, const std::string& device) {
  return {.event = DriverRecord::Event::mismatch,
          .t = now.epoch.at(now.at_ns),
          .device = device,
          .pid = pid == 0 ? std::nullopt : std::optional(pid)};
}

constexpr const char* kUnknownAppState = "unknown";

}  // namespace graylink::tracer
