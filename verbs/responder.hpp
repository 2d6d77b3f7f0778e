#pragma once

#include <deque>
#include <map>

#include "verbs/datagram_port.hpp"
#include "verbs/tracing_thread.hpp"

namespace graylink::verbs {

// Answers probes. A probe says how to answer it, so a responder needs no plan, and is ready before
// anyone can know its key.
class Responder {
 public:
  static constexpr size_t kMaxFlows = 4096;

  // The tags of its sends have this bit set.
  static constexpr uint64_t kTagBit = uint64_t{1} << 63;

  Responder(DatagramPort& port, TracingThread& tracing) : port_(port), tracing_(tracing) {}

  // Returns false if this host, and not the fabric, is the reason that there is no answer. Unless
  // `is_timed`, the reply says that its round trip is no measure of the fabric.
  bool answer(const DatagramPort::Arrival& probe, bool is_timed);
  void departed(const DatagramPort::Departure& departure);
  void forget_idle_flows(Time now);

 private:
  using FlowId = std::pair<uint64_t, uint32_t>;  // the prober's key and its number for the flow

  struct Flow {
    DatagramPort::Destination destination;
    Receipts receipts;
    Time last_probe;
    TraceReminder reminder;
    uint8_t warm_up_probes = 0;
  };

  // A reply that waits for the NIC to say when it left.
  struct Unstamped {
    uint64_t tag = 0;
    FlowId flow;
    ProbeMessage reply;
    uint64_t arrived = 0;
  };

  DatagramPort& port_;
  TracingThread& tracing_;
  std::map<FlowId, Flow> flows_;
  std::deque<Unstamped> unstamped_;
  uint64_t next_tag_ = kTagBit + 1;
};

}  // namespace graylink::verbs
