#pragma once

#include <cmath>

#include "core/evidence/window.hpp"
#include "core/inference/model.hpp"

namespace graylink::inference {

// A flow's losses are beta-binomial around the rate of its path: a background rate that every link
// shares, plus the faults. A few flows lose packets for reasons of their own.
class LossModel final : public Model {
 public:
  enum class Events {
    lost,
    // Under packet spraying a slow link delays only its share of each untraced flow, which moves
    // no low quantile. Counting the late packets as if they were lost finds it.
    late,
  };

  LossModel(const Window& window, Events events);

  double log_likelihood(size_t trial, const Effect& effect) const override;
  bool is_outlier(size_t trial, const Effect& effect) const override;
  double vote(size_t trial, size_t size, const Tally& part, double effect) const override;
  double events(size_t trial, size_t size) const override { return terms_[trial].lost[size]; }
  Signal signal(size_t trial, const Effect& effect) const override;
  double gain_bound(const Signal& sum) const override;
  std::span<const Shape> shapes() const override;
  double diluted(double effect, double share) const override;
  double floor() const override;
  double log_density(double magnitude) const override;
  void start(Start start) override;
  bool needs_both_starts() const override;
  std::function<void()> checkpoint() override;
  double min_share() const override;
  Change calibrate(const Effects& effects) override;
  double outlier_share() const override { return std::exp(log_outlier_share_); }
  double log_prior() const override;

  // The loss on each link that no fault explains.
  double background() const { return background_; }

  // Whether that is more than a healthy fabric loses.
  bool loses_everywhere() const;

  static double rate_of(double effect);

 private:
  struct Terms {
    BySize<float> lost{};
    float links = 0;
    mutable double any_rate = 0;  // log P(these losses | the flow is an outlier); 0 until needed
  };

  void add_losses(uint32_t id, const Flow& flow, const BySize<Tally>& tallies);
  void add(const Flow& flow, Trial trial, BySize<float> lost);
  double fit(size_t trial, const Effect& effect) const;
  double outlier_term(size_t trial) const;
  void guess_background();
  void set_background(double background);

  Events events_;
  LinkId link_count_;
  std::vector<Terms> terms_;
  double first_guess_ = 0;  // at the background
  double background_ = 0;
  double log_outlier_share_ = 0;  // the share of flows that are outliers
};

}  // namespace graylink::inference
