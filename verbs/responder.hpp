#pragma once

#include <deque>
#include <map>

#include "verbs/datagram_port.hpp"
#include "verbs/traceroute_thread.hpp"
#include "verbs/train_timer.hpp"

namespace graylink::verbs {

// Answers probes. A probe carries its reply address, so a responder needs no plan, and is ready
// before its key is published.
class Responder {
 public:
  static constexpr size_t kMaxFlows = 4096;

  // The tags of its sends have this bit set.
  static constexpr uint64_t kTagBit = uint64_t{1} << 63;

  Responder(DatagramPort& port, TracerouteThread& tracing) : port_(port), traceroute_(tracing) {}

  // Returns false if this host failed to send the reply. Unless `is_timed`, the reply tells the
  // prober to discard its round-trip time.
  bool answer(const DatagramPort::Arrival& probe, bool is_timed);

  // Answers the last packet of a whole train with a train, if its flow has been probed.
  void answer_train(const DatagramPort::Arrival& packet);
  void departed(const DatagramPort::Departure& departure);
  void forget_idle_flows(Time now);

 private:
  using FlowId = std::pair<uint64_t, uint32_t>;  // the prober's key and its number for the flow

  struct Flow {
    DatagramPort::Destination destination;
    SelectiveAck sack;
    Time last_probe;
    WatchThrottle watch_throttle;
    uint8_t warm_up_probes = 0;
    TrainTimer trains;
  };

  // A reply that is waiting for its NIC transmit timestamp.
  struct Unstamped {
    uint64_t tag = 0;
    FlowId flow;
    ProbeMessage reply;
    uint64_t arrived = 0;
  };

  DatagramPort& port_;
  TracerouteThread& traceroute_;
  std::map<FlowId, Flow> flows_;
  std::deque<Unstamped> unstamped_;
  uint64_t next_tag_ = kTagBit + 1;
};

}  // namespace graylink::verbs
