#pragma once

#include "core/flow_table.hpp"
#include "core/inference/model.hpp"

namespace graylink::inference {

// A flow's losses are beta-binomial around the rate of its path: a background rate that every link
// shares, plus the faults. A few flows lose packets for reasons of their own.
class LossModel final : public Model {
 public:
  explicit LossModel(const FlowTable& table);

  double log_likelihood(size_t trial, double effect) const override;
  double excess(size_t trial) const override;
  bool is_odd(size_t trial, double effect) const override;
  double floor() const override;
  void start(Start start) override;
  bool needs_both_starts() const override;
  bool calibrate(std::span<const double> effects) override;
  double log_prior() const override;

  // The loss on each link that no fault explains.
  double background() const { return background_; }

  // Whether that is more than a healthy fabric loses.
  bool loses_everywhere() const;

  static double rate_of(double effect);

 private:
  struct Terms {
    double links = 0;
    double odd = 0;         // log P(the flow is an outlier, and these losses)
    double unaffected = 0;  // log P(these losses | no fault)
  };

  void add_trial(const FlowTable& table, const Trial& trial);
  double fit(size_t trial, double effect) const;
  void set_background(double background);

  LinkId link_count_;
  std::vector<Terms> terms_;
  double background_ = 0;
};

}  // namespace graylink::inference
