#pragma once

#include "core/monitor.hpp"
#include "sim/simulation.hpp"

namespace graylink::bench {

// Gives a simulation's records to a Monitor as the hub does: tallies by flow, and who is silent.
class Feed {
 public:
  static constexpr double kSilentSeconds = 3;  // after which an agent is taken to be gone

  Feed(sim::Simulation& simulation, Monitor& monitor)
      : simulation_(simulation), monitor_(monitor) {}

  void add(const Record& record, size_t flow, double now) {
    const auto* observation = std::get_if<Observation>(&record);
    if (observation == nullptr) {
      monitor_.add(record, now);
      return;
    }
    ids_.resize(2 * simulation_.flows().size());
    auto& id = ids_[2 * flow + (observation->size == sim::kSizes[0] ? 0 : 1)];
    const Tally tally = Tally::of(*observation);
    while (!id || !monitor_.add(*id, tally, now)) {
      Observation like = *observation;
      simulation_.add_paths(flow, like);
      id = monitor_.flow(like, now);
    }
  }

  void call_roll(double now) {
    std::vector<AbsenceRecord> absent;
    std::vector<std::string> nics;
    for (const sim::Host* host : simulation_.silent_hosts({now - kSilentSeconds, now})) {
      absent.push_back({host->name, "stopped reporting"});
      for (const NodeId nic : host->nics) nics.push_back(simulation_.fabric().name(nic));
    }
    if (!nics.empty()) monitor_.excuse(nics, now - kSilentSeconds - 1);
    monitor_.set_absent(std::move(absent));
  }

 private:
  sim::Simulation& simulation_;
  Monitor& monitor_;
  std::vector<std::optional<Monitor::FlowId>> ids_;  // by flow and size
};

}  // namespace graylink::bench
