#pragma once

#include "core/records/port_record.hpp"
#include "sim/forwarding.hpp"
#include "sim/job.hpp"
#include "sim/rng.hpp"
#include "sim/scenario.hpp"

namespace graylink::sim {

// The counters of every port, as a running job and the faults would move them.
class PortCounters {
 public:
  PortCounters(const Fabric& fabric, const Forwarding& forwarding, std::span<const Fault> faults,
               const Scenario& scenario, const Job* job);

  // What the port that `link` leaves by counted in this time. The record has no `t`.
  PortRecord read(LinkId link, Span time);

 private:
  // A connection of the job.
  struct Connection {
    Route route;
    double packets_per_second;
  };

  // What the faults are doing to one link, averaged over some time.
  struct State {
    double lost = 0;  // shares of its packets
    double damaged = 0;
    double dropped = 0;
    double marked = 0;
    double paused = 0;  // shares of the time
    double down = 0;
    uint64_t downs = 0;
    bool up = true;
    double gbps = 0;
  };

  void connect(NodeId src, NodeId dst, std::optional<LinkId> over = std::nullopt);
  State state(LinkId link, Span time) const;
  double packets(LinkId link, const State& state, Span time) const;
  void count_cable(LinkId link, Span time, PortRecord& port);
  void count_transport(NodeId nic, Span time, PortRecord& port);

  const Fabric& fabric_;
  const Forwarding& forwarding_;
  std::span<const Fault> faults_;
  const Job* job_;  // may be null
  bool switch_speeds_;
  uint64_t seed_;
  Rng rng_;
  std::vector<std::vector<std::pair<const Fault*, const Effect*>>> effects_;  // by link
  std::vector<std::vector<std::pair<const Fault*, double>>> surges_;  // by link: Gb/s on top
  std::vector<Connection> connections_;
  std::vector<std::vector<size_t>> connections_of_;  // by NodeId: those that it sends or receives
};

}  // namespace graylink::sim
