#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "core/records/driver_record.hpp"
#include "verbs/tracer/counts.hpp"
#include "verbs/tracer/hooks.hpp"
#include "verbs/tracer/recording.hpp"

namespace graylink::tracer {

struct TracerSettings {
  std::string host;
  HookSettings hooks;
  std::chrono::milliseconds hang_after = std::chrono::seconds(10);
  // Dumps come further apart where they are slow, and sooner when a hook has seen something.
  std::chrono::milliseconds dump_period = std::chrono::seconds(1);
  std::function<bool(const std::string& device)> watches = [](const std::string&) { return true; };
  std::function<void(const DriverRecord&)> on_event;
  // A failure that shows a mismatch is told in full by that event. This gets the bare error too.
  std::function<void(const DriverRecord&)> on_twin = [](const DriverRecord&) {};
  std::function<void(const RecordedCall&)> on_call;  // if set, it gets every call
};

// Traces this host's RDMA system calls for as long as it exists. Not thread-safe.
class Tracer {
 public:
  // Throws an error that names what is missing.
  explicit Tracer(TracerSettings settings);
  ~Tracer();

  // Delivers what happens until `fd`, if it is not -1, can be read, or for at most this long.
  void run_for(std::chrono::milliseconds time, int fd = -1);

  // Delivers what is still waiting for a dump.
  void finish();

  TraceCounts counts() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::tracer
