#pragma once

#include <optional>

#include "core/flow_table.hpp"
#include "core/inference/model.hpp"

namespace graylink::inference {

// A flow's time is a low quantile of its round trips, which queues and busy CPUs rarely move. It is
// Student-t around the time of its peers, the flows of the same length, size and class, plus the
// faults. Every scale comes from the data, so the model is the same at 5 µs and at 500 µs.
class DelayModel final : public Model {
 public:
  explicit DelayModel(const FlowTable& table);

  double log_likelihood(size_t trial, double effect) const override;
  double excess(size_t trial) const override;
  bool is_odd(size_t trial, double effect) const override;
  double floor() const override { return floor_; }
  void start(Start start) override;
  bool calibrate(std::span<const double> effects) override;

  // The healthy round trip of the trial's peers, and of a typical flow.
  double normal_us(size_t trial) const { return peers_[terms_[trial].peers].normal; }
  std::optional<double> typical_us() const;

 private:
  struct Peers {
    std::vector<uint32_t> trials;
    bool software_clock = false;
    double normal = 0;  // their healthy time
    double scale = 0;   // and its spread
  };

  struct Terms {
    uint32_t peers = 0;
    double time = 0;
    double noise = 0;
    double unaffected = 0;  // P(this time | no fault)
  };

  void add_peers(const FlowTable& table, const std::vector<uint32_t>& flows);
  double fit(size_t trial, double effect) const;
  double oddness(size_t trial, double effect) const;
  static void centre_on(Peers& peers, std::span<const double> sorted);
  void refresh();

  std::vector<Peers> peers_;
  std::vector<Terms> terms_;
  double largest_size_ = 0;
  double floor_ = 0;
};

}  // namespace graylink::inference
