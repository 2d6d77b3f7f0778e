#pragma once

#include <optional>
#include <vector>

#include "core/evidence/parameters.hpp"
#include "core/evidence/window.hpp"
#include "core/inference/incidence.hpp"

namespace graylink::inference {

// Fits the time that each link takes to send a large probe, beyond a small one and beyond a typical
// link. A flow's gap is its fastest large round trip less its fastest small one. Neither length nor
// load moves it, and it is the sum of those times along the flow's path and of its NICs' biases.
//
// One gap is too noisy to show a halved rate, so each link pools its flows. Only traced probes take
// part, of the sizes and the kind of clock that most have.
class SerialisationFit {
 public:
  // One link, or both links of its cable.
  struct Place {
    LinkId link = 0;
    bool both_ways = true;
  };

  struct Estimate {
    double us = 0;  // for each crossing
    double error_us = INFINITY;
    size_t flows = 0;
  };

  // What the fit leaves of a flow's gap, and the noise of its peers.
  struct Residual {
    double us = 0;
    double scale_us = 0;
  };

  SerialisationFit(const Window& window, const Incidence& incidence);

  double bits() const { return bits_; }  // by which the two sizes differ; 0 if no flow has a gap

  const NoiseProfile& noise() const { return noise_of(software_clock_); }

  // The smallest excess that a fault may have, whatever the link's rate.
  double floor_us() const { return floor_us_; }

  // What one more link between switches adds to a gap. Cut-through switches make it about 0.
  std::optional<double> typical_us() const;

  // What this link between switches adds, where paths that end below its tier tell.
  std::optional<double> sending_us(LinkId link) const;

  // The places that differ from a typical link.
  std::vector<Place> outliers() const;

  Estimate estimate(Place place) const;
  std::vector<uint32_t> flows_over(Place place) const;
  std::optional<Residual> residual_of(uint32_t flow) const;

  // Whether the flows over a place agree that it takes this much longer. Where traces mislead, some
  // of them are as fast as any.
  bool flows_agree(Place place, double excess_us) const;

  // The other cables that most of its flows cross too, with the log odds that one of them has that
  // excess instead.
  std::vector<std::pair<LinkId, double>> rivals(Place place, double excess_us) const;

 private:
  // Flows of one length and class.
  struct Peers {
    size_t links = 0;
    int32_t tclass = 0;
    std::vector<uint32_t> flows;
    double centre = 0;
    double scale = 0;
  };

  struct Gap {
    float residual = 0;
    uint32_t peers = kNone;
  };

  void measure(const Window& window);
  void recentre();
  std::vector<LinkId> screen() const;
  bool refit(LinkId cable);
  void fit_nic_biases();
  void pool_nic_biases();
  void move(Place place, double us);
  double level_of(Place place) const;
  double scale_of(uint32_t flow) const { return peers_[gaps_[flow].peers].scale; }
  template <class Visit>
  void for_each_flow(Place place, Visit visit) const;

  const Incidence& incidence_;
  const FlowTable& table_;
  double bits_ = 0;
  double floor_us_ = 0;
  bool software_clock_ = false;
  std::vector<Gap> gaps_;  // by flow
  std::vector<Peers> peers_;
  std::vector<float> leaf_biases_;  // by node: the median of its NICs' levels
  std::vector<float> levels_;  // by link; exactly 0 between switches, until its flows say otherwise
};

}  // namespace graylink::inference
