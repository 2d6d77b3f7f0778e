#pragma once

#include <map>

#include <absl/container/node_hash_map.h>

#include "core/findings/ports.hpp"
#include "core/inference/cables.hpp"
#include "core/inference/trains.hpp"

namespace graylink {

// Each cable's capacity as probes measure it, against what it was built for: as its siblings, its
// stated speed and its own past have it.
class Capacities {
 public:
  using Place = inference::SerialisationFit::Place;

  // How much longer a place takes over a large probe than it should.
  struct Comparison {
    double excess_us = 0;
    double error_us = INFINITY;
    size_t flows = 0;
    std::optional<double> expected_gbps;
    bool has_its_like = false;  // others elsewhere are about as slow, and it has no closer siblings
    bool is_with_past = false;  // or else with its siblings
  };

  Capacities(const Window& window, const inference::Incidence& incidence, const Ports& ports,
             const inference::Cables& cables);

  const inference::SerialisationFit& gaps() const { return fit_; }
  inference::TrainFit& trains() { return trains_; }

  // The places that may be slow by their gaps.
  std::vector<Place> outliers() const;

  Comparison compare(Place place);

  // Of its trains, that it has this limit while its siblings and its stated speed have none.
  double train_log_odds(Place place, double limit_us);

  // The other cables from a link's switch to the same tier.
  std::vector<LinkId> siblings_at_tail(LinkId link) const;

  // The spacing of undisturbed trains over its siblings, at the end where they are slower.
  double sibling_spacing_us(LinkId link) const;

  // The speed that a link between switches should have, if they are all alike.
  std::optional<double> typical_gbps(LinkId link) const;

  // The speed of its ports, as it is stated or as its siblings show it.
  std::optional<double> port_gbps(LinkId link);

  double time_at(double gbps) const { return fit_.bits() / gbps / 1000; }
  double min_fault_us(std::optional<double> gbps) const;

  // Whether it was measured well enough that half its rate would have shown, and is not slow.
  bool has_full_rate(LinkId link);

  // The smallest share of its rate whose loss would show on a typical cable between switches.
  std::optional<double> least_loss();

  // Tells the cables what they take now.
  void teach(inference::Cables& cables);

 private:
  using Estimate = inference::SerialisationFit::Estimate;

  // The cables that join the same two tiers: all of them, or a sample.
  struct Tier {
    std::vector<std::pair<double, LinkId>> levels;  // in order
    double spread_us = 0;                           // beyond what their errors account for
    double lower_spread_us = 0;                     // the same among the faster half
    double error_us = 0;                            // of a typical one
  };

  const Estimate& estimate_of(LinkId link);
  int height_of(LinkId link) const;
  const Tier& tier_of(LinkId link);
  double stated_gbps(LinkId link) const;
  std::optional<double> port_speed(double us) const;
  bool is_fit_to_remember();
  bool siblings_send_within(Place place, double us);
  std::optional<double> speed_of(double us) const;
  std::optional<double> sending_us(LinkId link) const;
  double bias_error_us(LinkId link);
  Comparison compare_with_siblings(Place place, const Estimate& own);

  const Ports& ports_;
  const inference::Cables& cables_;
  const Topology& fabric_;
  const Router& router_;
  inference::SerialisationFit fit_;
  inference::TrainFit trains_;
  absl::node_hash_map<LinkId, Estimate> estimates_;  // by cable
  std::map<int, Tier> tiers_;
};

}  // namespace graylink
