#pragma once

#include <memory>
#include <vector>

#include "core/record.hpp"
#include "verbs/endpoint.hpp"
#include "verbs/path_tracer.hpp"

namespace graylink::verbs {

// Probes from one RDMA port and answers the probes of others, on threads of its own that sleep
// between packets. Its methods may be called from any one other thread.
class Prober {
 public:
  struct Results {
    std::vector<Observation> observations;  // probes by the tasks' names, and paths by address
    // This host was too slow or too broken to answer for a while. What was lost to or from it then
    // says nothing about the fabric.
    bool disturbed = false;
  };

  explicit Prober(PortInfo port, PathTracer tracer = PathTracer());
  ~Prober();

  const Endpoint& endpoint() const;

  // Adds flows. The port sends about `packets_per_second` in all, replies included, if it answers
  // as many flows as it starts.
  void add(std::vector<ProbeTask> tasks, double packets_per_second);

  // Stops starting probes; those of others are still answered.
  void finish();

  // Whether finish() was called and every probe's outcome is known.
  bool finished() const;

  // What has been measured since the last call.
  Results take();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::verbs
