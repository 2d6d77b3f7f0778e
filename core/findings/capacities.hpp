#pragma once

#include <map>

#include <absl/container/node_hash_map.h>

#include "core/findings/ports.hpp"
#include "core/inference/serialisation.hpp"

namespace graylink {

// Each cable's capacity as probes measure it, against what its siblings say it was built for.
class Capacities {
 public:
  Capacities(const Window& window, const inference::Incidence& incidence, const Ports& ports);

  std::vector<Candidate> slow_cables();

  // Whether it was measured well enough that half its rate would have shown, and is not slow.
  bool has_full_rate(LinkId link);

  // The smallest share of its rate whose loss would show on a typical cable between switches.
  std::optional<double> least_loss();

 private:
  using Place = inference::SerialisationFit::Place;
  using Estimate = inference::SerialisationFit::Estimate;

  // The cables that join the same two tiers: all of them, or a sample.
  struct Tier {
    std::vector<std::pair<double, LinkId>> levels;  // in order
    double spread_us = 0;                           // beyond what their errors account for
    double error_us = 0;                            // of a typical one
  };

  // A cable against its siblings.
  struct Comparison {
    double excess_us = 0;
    double error_us = INFINITY;
    size_t flows = 0;
    std::optional<double> expected_gbps;
    bool has_its_like = false;  // others elsewhere are about as slow, and it has no closer siblings
  };

  const Estimate& estimate_of(LinkId link);
  int height_of(LinkId link) const;
  const Tier& tier_of(LinkId link);
  std::vector<LinkId> siblings_at_tail(LinkId link) const;
  double stated_gbps(LinkId link) const;
  std::optional<double> unstated_gbps(double level_us) const;
  Comparison compare(Place place);
  double min_fault_us(std::optional<double> gbps) const;
  double time_at(double gbps) const { return fit_.bits() / gbps / 1000; }
  std::optional<Candidate> candidate_at(Place place);

  const inference::Incidence& incidence_;
  const Ports& ports_;
  const Topology& fabric_;
  const Router& router_;
  inference::SerialisationFit fit_;
  absl::node_hash_map<LinkId, Estimate> estimates_;  // by cable
  std::map<int, Tier> tiers_;
};

}  // namespace graylink
