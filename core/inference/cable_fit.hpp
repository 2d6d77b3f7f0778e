#pragma once

#include <optional>
#include <vector>

#include "core/inference/analysis.hpp"

namespace graylink::inference {

// The delay of a cable each way, and how much of both is its length.
struct CableLevels {
  double offset = 0;
  double forward = 0;
  double back = 0;
  double cost = 0;
  bool is_ordinary = true;
  double variance = 0;  // of an ordinary offset
};

// The prior of a cable's length.
struct CablePrior {
  double centre = 0;
  double variance = 0;
  double ceiling = 0;
  double least_fault = 0;

  double cost(double offset) const {
    return (offset - centre) * (offset - centre) / (2 * variance);
  }
};

// Fits one size of packet, a cable at a time, by iteratively reweighted least squares.
class CableFit {
 public:
  // A fault on a traced link is fitted again here, since it may be the cable's length. The others
  // are taken as found, and the error in their sizes passes for length. Over many fits that adds
  // up without bound, unless their flows are left out.
  enum class FaultyFlows : uint8_t { count, are_left_out };

  CableFit(const Incidence& incidence, const DelayAnalysis& analysis, size_t size,
           FaultyFlows faulty);

  bool is_empty() const;

  // Recentres each group of peers and weighs its flows. Returns the spread of the largest.
  double reweigh();

  // Returns nothing if no flow was timed over the cable.
  std::optional<CableLevels> refit(LinkId link, double offset, const CablePrior& prior);

  double fault_on(LinkId link) const { return faults_[link]; }

  // Takes delay from one link and adds it to the way back. Done to all the links into a leaf from
  // above, that changes no round trip.
  void move_back(LinkId link, double delay_us);

 private:
  struct Residual {
    float residual = 0;
    float sampling_variance = 0;
    float variance = 0;
    uint32_t group = kNone;
  };

  template <class Visit>
  void for_each_flow(LinkId link, Visit visit);

  const Incidence& incidence_;
  std::vector<Residual> flows_;
  std::vector<float> faults_;  // by link
  std::vector<std::vector<uint32_t>> groups_;
};

}  // namespace graylink::inference
