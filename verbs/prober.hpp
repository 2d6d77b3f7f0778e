#pragma once

#include <memory>
#include <vector>

#include "core/records/record.hpp"
#include "verbs/endpoint.hpp"
#include "verbs/path_tracer.hpp"

namespace graylink::verbs {

// Probes from one RDMA port and answers the probes of others, on threads of its own that sleep
// between packets. Its methods may be called from any one other thread.
class Prober {
 public:
  // An extra rate expires after this time, in case the hub has gone away.
  static constexpr std::chrono::seconds kMaxBoostTime{10};

  // A flow sends a train after this many probes.
  static constexpr int kProbesPerTrain = 100;

  struct Results {
    std::vector<Observation> probes;  // by the tasks' names
    std::vector<uint32_t> tasks;      // the id of each
    std::vector<Observation> paths;   // those that are new or have changed, by address
    // This host stalled or could not answer for a while, so loss to or from it in this period says
    // nothing about the fabric.
    bool stalled = false;
  };

  explicit Prober(PortInfo port, PathTracer tracer = PathTracer());
  ~Prober();

  const PortInfo& port() const;
  const Endpoint& endpoint() const;

  // Replaces the flows; those that it has already, by their ids, go on undisturbed. The port sends
  // about `packets_per_second` in all, with replies and trains, if it answers as many flows as it
  // starts.
  void assign(std::vector<ProbeTask> tasks, double packets_per_second);

  // Traces every path again.
  void retrace();

  // Stops starting probes; those of others are still answered.
  void finish();

  // Whether finish() was called and every probe's outcome is known.
  bool finished() const;

  // What has been measured since the last call.
  Results take();

  // Every path that is known, changed or not.
  std::vector<Observation> paths() const;

  // Why it has stopped probing and answering for good; empty if it has not.
  std::string failure() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::verbs
