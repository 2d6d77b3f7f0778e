#pragma once

#include <functional>
#include <memory>

#include "sim/packet_model.hpp"
#include "sim/port_counters.hpp"
#include "sim/truth.hpp"

namespace graylink::sim {

// A fabric with faults, and the records that its sensors would give.
class Simulation {
 public:
  static constexpr size_t kNoFlow = SIZE_MAX;

  // Takes a record, and for one that counts packets the index of its flow.
  using Sink = std::function<void(const Record& record, size_t flow)>;

  // Faults last for `overtime` seconds longer than the scenario, for probes that follow it.
  explicit Simulation(Scenario scenario, int overtime = 0);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() = default;

  const Scenario& scenario() const { return scenario_; }
  const Fabric& fabric() const { return fabric_; }
  const Job* job() const { return job_.get(); }
  const std::vector<Flow>& flows() const { return traffic_.flows(); }

  // The whole scenario, as a recording would hold it.
  void run(const Sink& sink);

  // Emits a path record for each known path that has not been reported yet.
  void tell_paths(const Sink& sink);

  // What the sensors report for this time. Observations carry paths only if they have no `t`.
  void step(Span time, const Sink& sink);

  // Gives an observation of this flow the paths that are known.
  void add_paths(size_t flow, Observation& observation) const;

  // The hosts whose agents have been silent for all of this time.
  std::vector<const Host*> silent_hosts(Span time) const;

  void follow_up(const Verdict& verdict, double packets_per_second);

  // The faults, with the floor judged by the packets sent so far.
  Truth truth() const;

 private:
  void observe(size_t index, Span time, Record& record, const Sink& sink);
  void read_counters(Span time, const Sink& sink);
  std::optional<double> clock_of(NodeId node, double seconds) const;
  std::vector<Suspect> places_of(const Fault& fault) const;

  Scenario scenario_;
  Fabric fabric_;
  Forwarding forwarding_;
  std::vector<Fault> faults_;
  Traffic traffic_;
  std::unique_ptr<Job> job_;  // may be null
  PacketModel packets_;
  std::optional<PortCounters> counters_;
  std::vector<double> owed_;  // by flow and size: the part of a probe that is due and not yet sent
  size_t told_ = 0;           // how many flows have had their paths told
};

}  // namespace graylink::sim
