#pragma once

#include <optional>

#include "core/evidence/window.hpp"
#include "core/inference/model.hpp"

namespace graylink::inference {

// A flow's time is Student-t around the time of its peers, the flows of the same length, size and
// class, plus its cables and the faults. Every scale comes from the data, so the model is the same
// at 5 µs and at 500 µs.
class DelayModel final : public Model {
 public:
  enum class Measure {
    low,      // a low quantile of the round trips, which queues and busy CPUs rarely move
    waiting,  // what the others take beyond that, which only queues and busy CPUs move
  };

  DelayModel(const Window& window, Measure measure, CableDelays cables = {});

  double log_likelihood(size_t trial, const Effect& effect) const override;
  bool is_outlier(size_t trial, const Effect& effect) const override;
  double vote(size_t trial, size_t size, const Tally& part, double effect) const override;
  Signal signal(size_t trial, const Effect& effect) const override;
  double gain_bound(const Signal& sum) const override;
  std::span<const Shape> shapes() const override;
  double floor() const override { return floor_; }
  double log_density(double magnitude) const override;
  void start(Start start) override;
  bool needs_both_starts() const override;
  bool has_controls(const Effects& effects) const override {
    return 3 * effects.size() < trials_.size();
  }
  std::function<void()> checkpoint() override;
  double cost_of_quiet() const override { return 0.5; }
  Change calibrate(const Effects& effects) override;
  double outlier_share() const override { return outlier_share_; }

  // For one size of a trial: what it would measure if healthy, who its peers are, and the variance
  // that its few samples add.
  double healthy_us(size_t trial, size_t size) const;
  uint32_t peers_of(size_t trial, size_t size) const { return terms_[trial][size].peers; }
  size_t peer_groups() const { return peers_.size(); }
  double sampling_variance(size_t trial, size_t size) const { return terms_[trial][size].variance; }

  // The round trip of a typical flow, and how far the median of a calm one lies above its own.
  std::optional<double> typical_us() const;
  double calm_spread_us() const { return calm_spread_; }

 private:
  struct Peers {
    size_t size = 0;
    const NoiseProfile* noise = nullptr;
    bool sets_scale = true;  // a job's transfers do only where no packets are timed
    size_t members = 0;
    std::vector<uint32_t> sample;  // enough of their trials to tell what is normal
    double round_trip = 0;
    double usual_spread = 0;
    double usual_timed = 0;
    double usual_responder = 0;
    double usual_prober = 0;
    double normal = 0;  // their healthy time
    double scale = 0;   // and its spread
  };

  struct Term {
    uint32_t peers = kNone;
    float time = 0;  // without the cables
    float cables = 0;
    float variance = 0;
    float all_queued = 0;  // the chance that even its fastest round trip waited
  };

  float time_of(const Tally& tally) const;
  void group(const Window& window, CableDelays cables);
  double find_what_is_usual(const Window& window);  // and returns the largest size, in bytes
  void weigh_samples(const Window& window);
  std::vector<double> sorted_times(const Peers& peers) const;
  Peers centred(Peers peers, std::vector<double> times) const;
  Peers fastest_cluster(const Peers& peers) const;
  double floor_of(const Peers& peers) const;
  double variance(size_t trial, size_t size, double effect) const;
  double fit(size_t trial, const Effect& effect) const;
  double outlier_term(size_t trial, const Effect& effect) const;
  void refresh();

  Measure measure_;
  std::vector<Peers> peers_;
  std::vector<BySize<Term>> terms_;
  double floor_ = 0;
  double outlier_share_ = 0;
  double typical_ = 0;
  double calm_spread_ = 0;
};

}  // namespace graylink::inference
