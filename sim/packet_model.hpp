#pragma once

#include "sim/job.hpp"
#include "sim/rng.hpp"
#include "sim/traffic.hpp"

namespace graylink::sim {

// Simulates the loss and delay of packets. A flow's links are summed once, so each sample costs
// only a few random numbers.
class PacketModel {
 public:
  // The most round-trip samples in one observation.
  static constexpr uint64_t kMaxSamples = 48;

  static constexpr uint64_t kProbesPerTrain = 100;

  PacketModel(const Fabric& fabric, const Forwarding& forwarding, std::span<const Fault> faults,
              const Scenario& scenario, const Job* job);

  // Sums the links of the next flow. Flows are numbered in the order of these calls.
  void add(const Flow& flow);
  size_t flow_count() const { return paths_.size(); }

  // Sends `sent` packets of one size over this time, and writes what was measured into `out`.
  void send(size_t flow, size_t size, uint64_t sent, Span time, Observation& out);

  // The share of this time in which the NIC's agent was running.
  double uptime(NodeId nic, Span time) const;

  // How many packets each fault should have cost so far, on average.
  const std::vector<double>& expected_losses() const { return expected_losses_; }

 private:
  struct Source {
    uint32_t fault;
    const Effect* effect;
  };
  struct Hit {
    Source source;
    bool on_return;
    double share;  // of the flow's packets
  };
  struct FlowPath {
    NodeId src = 0;
    NodeId dst = 0;
    bool round_trip = false;
    BySize base_us{};
    double jitter_us = 0;
    double busy = 0;
    double wait_us = 0;
    std::array<double, 2> loss{};  // out and back
    std::vector<Hit> hits;
    std::vector<LinkId> links;  // out and back, if there is a job
    size_t links_out = 0;
    std::array<double, 2> spacing_us{};  // of a train that nothing disturbs, out and back
  };
  struct NicTiming {
    double stamp_us = 0;    // the NIC's own part of a round trip
    double bias_us = 0;     // and how much later it stamps a large packet
    double respond_us = 0;  // the host's usual time to answer
    double wake_us = 0;     // and to notice a packet
    const Fault* fault = nullptr;
  };

  void add_leg(const Leg& leg, bool on_return, FlowPath& path) const;
  double spray_jitter_us(const Leg& leg) const;
  void lose(const FlowPath& path, size_t size, Span time, Observation& out);
  void stamp(const FlowPath& path, size_t size, Span time, Observation& out);
  void send_trains(const FlowPath& path, Span time, Observation& out);
  double spacing_us(const FlowPath& path, bool on_return, Span time);
  double stall_us(const NicTiming& timing, Span time);
  double wait_behind_job(const FlowPath& path);
  double tail();
  double bell();

  const Fabric& fabric_;
  const Forwarding& forwarding_;
  std::span<const Fault> faults_;
  const Job* job_;  // may be null
  bool cut_through_;
  double stamp_noise_us_;
  bool sprayed_;
  bool software_clock_;
  uint64_t seed_;
  Rng rng_;
  Rng train_rng_;
  absl::flat_hash_map<LinkId, std::vector<Source>> on_link_;
  absl::flat_hash_map<NodeId, std::vector<Source>> on_loopback_;
  std::vector<NicTiming> nic_timings_;  // by NodeId
  std::vector<FlowPath> paths_;
  std::vector<double> expected_losses_;
};

}  // namespace graylink::sim
