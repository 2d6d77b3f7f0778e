#include "core/inference/standing_queues.hpp"

#include <algorithm>
#include <cmath>

#include <absl/container/flat_hash_map.h>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr float kNotYetCounted = -1;
constexpr float kTooFewTimed = -2;

// Where even the fastest round trip of a moment is late, all of them are. They waited in a queue
// only if they also differ, since a fixed delay may have begun.
float count_late_share(const Window& window, uint32_t flow) {
  float late = 0;
  float timed = 0;
  for (const size_t size : {kSmall, kLarge}) {
    const Tally& whole = window[flow][size];
    if (whole.software_clock) return kTooFewTimed;
    window.for_each_slice(flow, size, [&](TimeSpan span, const Tally& part) {
      if (span.end <= window.span().begin) return;
      late += part.late > 0 && part.is_slower_than(whole) ? part.timed : part.late;
      timed += part.timed;
    });
  }
  return timed < kParams.delay.min_samples_for_queue ? kTooFewTimed : late / timed;
}

}  // namespace

StandingQueues::StandingQueues(const Window& window, const Incidence& incidence)
    : window_(window),
      incidence_(incidence),
      late_shares_(window.table().flows.size(), kNotYetCounted) {}

// It is one pass in the order of the flows, since a large fabric's links are far apart in memory.
std::vector<LinkId> StandingQueues::screen() const {
  const FlowTable& table = window_.table();
  std::vector<double> balances(table.fabric->link_count());
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const auto& [small, large] = window_[id];
    const float timed = small.timed + large.timed;
    if (timed < kParams.delay.min_samples_for_queue || small.software_clock) continue;
    const bool is_late = small.late + large.late > kParams.shapers.late_to_screen * timed;
    for (const Route* route : {&table.flows[id].forward, &table.flows[id].back}) {
      for (const GroupId link : *route) {
        if (link < balances.size())
          balances[link] += kParams.shapers.calm_quantile - (is_late ? 0 : 1);
      }
    }
  }
  std::vector<LinkId> links;
  for (LinkId link = 0; link < balances.size(); ++link) {
    if (balances[link] > 0) links.push_back(link);
  }
  return links;
}

std::optional<double> StandingQueues::late_share(uint32_t flow) {
  float& share = late_shares_[flow];
  if (share == kNotYetCounted)
    share = window_.table().flows[flow].is_probe() ? count_late_share(window_, flow) : kTooFewTimed;
  return share == kTooFewTimed ? std::nullopt : std::optional<double>(share);
}

std::optional<double> StandingQueues::most_at(LinkId queued, LinkId without) {
  std::vector<double> shares;
  for (const Incidence::Passage passage : incidence_.passages(queued)) {
    const Flow& flow = window_.table().flows[passage.flow];
    if (std::ranges::count(flow.forward, without) + std::ranges::count(flow.back, without) > 0)
      continue;
    if (const auto share = late_share(passage.flow)) shares.push_back(*share);
  }
  if (shares.size() < kParams.shapers.min_flows_elsewhere) return std::nullopt;
  std::ranges::sort(shares);
  return quantile(shares, kParams.shapers.calm_quantile);
}

std::optional<StandingQueues::Estimate> StandingQueues::at(LinkId link) {
  absl::flat_hash_map<GroupId, double> elsewhere{{link, 0}};
  if (window_.table().router->is_nic(window_.table().router->head(link)))
    elsewhere[reverse(link)] = 0;
  const auto explained_by = [&](GroupId other) {
    const auto [known, is_new] = elsewhere.try_emplace(other);
    if (is_new) known->second = most_at(other, link).value_or(1);
    return known->second;
  };
  Estimate estimate;
  std::vector<double> late;
  std::vector<double> unexplained;
  for (const Incidence::Passage passage : incidence_.passages(link)) {
    const std::optional<double> share = late_share(passage.flow);
    if (!share) continue;
    const Flow& flow = window_.table().flows[passage.flow];
    double explained = 0;
    for (const Route* route : {&flow.forward, &flow.back}) {
      for (const GroupId other : *route) explained = std::max(explained, explained_by(other));
    }
    if (explained > kParams.shapers.max_explained) continue;
    estimate.flows.push_back(passage.flow);
    late.push_back(*share);
    unexplained.push_back((*share - explained) / (1 - explained));
  }
  if (unexplained.size() < kParams.capacity.min_flows) return std::nullopt;
  const double root = std::sqrt(static_cast<double>(unexplained.size()));
  const Spread spread = spread_of(std::move(unexplained));
  estimate.share = std::min(spread.centre, most_at(link).value_or(0));
  estimate.error = std::max(spread.scale, kParams.shapers.min_spread) / root;
  estimate.late_share = median(std::move(late));
  return estimate;
}

}  // namespace graylink::inference
