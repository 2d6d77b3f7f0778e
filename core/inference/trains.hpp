#pragma once

#include "core/inference/serialisation.hpp"

namespace graylink::inference {

// The spacing of trains over each link. No train arrives closer than the slowest link of its path
// can send it, and other traffic only spreads it further. So a link's closest trains are a floor,
// which is the time that it or a slower neighbour takes over one packet.
//
// Times are scaled to the bits of a SerialisationFit.
class TrainFit {
 public:
  using Place = SerialisationFit::Place;

  struct Floor {
    double us = 0;
    size_t trains = 0;  // with too few flows that have any, it is 0
  };

  // Other traffic that adds up to `us` to the spacing of this share of a link's trains.
  struct CrossTraffic {
    double share = 0;
    double us = 0;
  };

  TrainFit(const Window& window, const Incidence& incidence, double bits);

  double typical_us() const { return typical_us_; }  // 0 if there are too few trains

  // Without the trains that also cross the cable of another link.
  Floor floor_of(Place place, LinkId without = kNone) const;

  // The spacing below which no train should pass a link that takes this long over a packet.
  double limit_below(double us) const;

  // The limit that a place's own trains make likeliest; 0 if they are like the others.
  double likeliest_limit(Place place) const;

  // Of its trains, that a place has this limit, against that it is like the others: like the cables
  // of these links, or if there are none, like the whole fabric.
  double log_odds(Place place, double limit_us, std::span<const LinkId> others = {}) const;

  // That fewer of its trains are closer than this than would be if it were like the others, and
  // carried this traffic besides. It is 0 if as many are.
  double log_odds_beyond(LinkId link, double us, std::span<const LinkId> others,
                         CrossTraffic traffic) const;

  // The places that few fast trains have crossed, if any, the plainest first.
  std::vector<Place> outliers() const;

  // Whether most of its probes wait far longer than those on calm paths do.
  bool has_queue(Place place) const;

  // Leaves out the trains over a place from now on, since it explains them.
  void explain(Place place);

 private:
  // The legs that are closer than some spacing, and the others.
  struct Split {
    double fast = 0;
    double slow = 0;
    double slow_trains = 0;
  };

  Split split_at(LinkId over, double us, LinkId suspect) const;
  template <class Visit>
  void for_each_leg(Place place, Visit visit) const;
  std::vector<double> spacings_over(Place place, LinkId without = kNone) const;
  std::vector<int> count_slow_trains() const;
  void find_queues(double calm_wait_us);
  double trains_of(uint32_t flow) const;

  const Window& window_;
  const Incidence& incidence_;
  std::vector<std::array<float, 2>> legs_;  // by flow: out and back
  std::vector<double> sample_;              // of them all, in order
  double typical_us_ = 0;
  double error_us_ = 0;                // of an undisturbed train
  double mean_trains_ = 0;             // of a flow that has any
  std::vector<float> waiting_shares_;  // by link, of its flows; empty by software stamps
};

}  // namespace graylink::inference
