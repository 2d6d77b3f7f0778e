#include "sim/job.hpp"

#include <algorithm>

namespace graylink::sim {
namespace {

constexpr double kStepGigabits = 0.537;  // 64 MiB from each NIC
constexpr double kComputeSeconds = 2e-3;
constexpr double kOverlappedSeconds = 5e-5;
constexpr size_t kMaxPeers = 32;  // of one NIC in an all-to-all
constexpr size_t kIncastSenders = 8;

// Rate control holds a queue between the thresholds of ECN, and higher the more it is overloaded.
constexpr double kMarkFromBits = 8 * 150e3;
constexpr double kMarkAllBits = 8 * 1.5e6;
constexpr double kOverloadToPause = 2.5;

}  // namespace

Job::Job(const Fabric& fabric, const Forwarding& forwarding, std::span<const Fault> faults,
         const Scenario& scenario)
    : fabric_(fabric),
      faults_(faults),
      compute_s_(scenario.workload == Workload::overlap ? kOverlappedSeconds : kComputeSeconds) {
  connect(forwarding, scenario);
  advance({0, 1e-6});
}

void Job::connect(const Forwarding& forwarding, const Scenario& scenario) {
  Rng rng(scenario.seed, Stream::job);
  std::vector<NodeId> ranks = fabric_.nics;
  const auto add = [&](NodeId src, NodeId dst, size_t parts) {
    Route route = forwarding.route(src, dst, rng.bits());
    if (!route.empty())
      transfers_.push_back({std::move(route), kStepGigabits / static_cast<double>(parts)});
  };
  const auto shuffle = [&] {
    for (size_t i = ranks.size(); i > 1; --i) std::swap(ranks[i - 1], ranks[rng.below(i)]);
  };
  const auto add_ring = [&](size_t stride, size_t parts) {
    for (size_t i = 0; i < ranks.size(); ++i)
      add(ranks[i], ranks[(i + stride) % ranks.size()], parts);
  };
  shuffle();
  switch (scenario.workload) {
    case Workload::one_ring:
      add_ring(1, 1);
      break;
    case Workload::all_to_all: {
      const size_t peers = std::min(kMaxPeers, ranks.size() - 1);
      for (size_t stride = 1; stride <= peers; ++stride) add_ring(stride, peers);
      break;
    }
    case Workload::incast:
      for (size_t i = 1; i < ranks.size() && i <= kIncastSenders; ++i) add(ranks[i], ranks[0], 1);
      break;
    default:
      for (int ring = 0; ring < 4; ++ring) {  // of two QPs each
        add_ring(1, 8);
        add_ring(1, 8);
        shuffle();
      }
  }
}

void Job::advance(Span time) {
  std::vector<double> gbps;
  gbps.reserve(fabric_.lines.size());
  for (const Line& line : fabric_.lines) gbps.push_back(line.gbps);
  for (const Fault& fault : faults_) {
    if (unit_of(fault.kind) != Unit::gbps || fault.activity(time) < 0.5) continue;
    gbps[fault.id] = std::min(gbps[fault.id], fault.size);
    if (fault.kind == FaultKind::reduced_rate) gbps[reverse(fault.id)] = gbps[fault.id];
  }
  if (std::exchange(gbps_, gbps) != gbps) share_links();
}

void Job::share_links() {
  std::vector<double> needed_s(gbps_.size());
  for (const Transfer& transfer : transfers_) {
    for (const LinkId link : transfer.route) needed_s[link] += transfer.gigabits / gbps_[link];
  }
  step_s_ = std::ranges::max(needed_s) + compute_s_;
  loads_.assign(gbps_.size(), {});
  for (size_t link = 0; link < loads_.size(); ++link) {
    loads_[link].busy = needed_s[link] / step_s_;
    loads_[link].gbps = loads_[link].busy * gbps_[link];
  }

  // A transfer queues at the fullest link of its route, unless that is its own NIC's.
  for (const auto& [route, gigabits] : transfers_) {
    const auto* neck = std::ranges::max_element(route, {}, [&](LinkId it) { return needed_s[it]; });
    const double overload = needed_s[*neck] / needed_s[route.front()];
    if (overload <= 1.001) continue;
    const double depth = 1 - 1 / overload;
    const double share = gigabits / gbps_[*neck] / step_s_;
    const auto add_queue = [&](LinkId link, double bits) {
      Load& load = loads_[link];
      load.standing = std::min(load.standing + share, 1.0);
      load.queue_us = std::max(load.queue_us, bits / gbps_[*neck] / 1000);
    };
    add_queue(*neck, std::lerp(kMarkFromBits, kMarkAllBits, depth * depth));
    loads_[*neck].marked += 0.2 * depth * share / loads_[*neck].busy;
    if (overload < kOverloadToPause) continue;
    const LinkId feeder = *std::prev(neck);
    add_queue(feeder, kMarkFromBits);
    loads_[feeder].paused += 0.3 * depth * share;
  }
}

}  // namespace graylink::sim
