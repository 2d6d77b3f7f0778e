#pragma once

#include <vector>

#include "core/inference/cable_fit.hpp"

namespace graylink::inference {

// What each cable's length and speed add to its delay. A cable is as long one way as the other,
// which tells it from a fault; and it stays as long, which tells it from a fault in both
// directions.
class Cables {
 public:
  static constexpr uint8_t kFitsToSettle = 4;

  struct Cable {
    BySize<float> offset_us{};        // each way, against a typical cable of its tier
    float ceiling_us = 0;             // more than this is not its length
    std::optional<float> sending_us;  // what a large probe usually takes beyond a small one
    float slow_s = 0;                 // for how long it has taken plainly more
    uint8_t fits = 0;                 // how often it was fitted, up to when its ceiling came down
    bool is_fitted = false;           // in the fit that is under way

    bool is_settled() const { return fits > kFitsToSettle; }
  };

  Cables(const FlowTable& table, float longest_us);

  // No cable matters beside the noise of software stamps.
  static bool matter_beside(double floor_us) { return floor_us > 0 && floor_us < 30; }

  // Refits the cables to what the analysis measured, around the faults that it found. Returns
  // whether they moved enough for it to be worth repeating.
  bool learn(const Incidence& incidence, const DelayAnalysis& analysis, int sweeps,
             CableFit::FaultyFlows faulty);

  // Lowers the ceilings of cables that have been fitted often, and lets the others creep up over
  // these seconds, so that a cable that was laid anew is normal within days.
  void age(double seconds);

  // Takes in the time that a cable now takes over a large probe. A slower one becomes usual only
  // after a day.
  void note_sending(size_t cable, float us, bool is_slower);

  CableDelays by_flow();

  // Cable n is links 2n and 2n + 1.
  std::span<const Cable> all() const { return cables_; }
  void restore(size_t cable, BySize<float> offset_us, float ceiling_us,
               std::optional<float> sending_us);

 private:
  void sweep(CableFit& fit, size_t size, std::vector<bool>& has_small);
  void even_out(CableFit& fit, std::span<const LinkId> links) const;
  void even_out_leaves(CableFit& fit) const;

  const FlowTable& table_;
  float longest_us_;
  std::vector<Cable> cables_;
  std::vector<BySize<float>> by_flow_;
  BySize<std::array<double, 4>> tier_variance_{};  // of the offsets; 0 until it is learned
};

}  // namespace graylink::inference
