#include "core/evidence/waits.hpp"

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxFlowsFollowed = 256;

}  // namespace

TimeSpan span_probed(const Window& window, uint32_t flow) {
  const TimeSpan all = window.timeline().span;
  Tick first = all.end;
  for (const size_t size : {kSmall, kLarge}) {
    window.for_each_slice(flow, size, [&](TimeSpan slice, const Tally& /*tally*/) {
      first = std::min(first, slice.begin);
    });
  }
  return {std::max(first, all.begin), all.end};
}

double median_wait_us(const Window& window, std::span<const uint32_t> flows) {
  std::vector<double> waits;
  for (size_t i = 0; i < flows.size(); i += 1 + flows.size() / kMaxFlowsFollowed) {
    for (const size_t size : {kSmall, kLarge}) {
      const Tally& all = window[flows[i]][size];
      if (all.software_clock || all.timed == 0) continue;
      std::vector<double> medians;
      window.for_each_slice(flows[i], size, [&](TimeSpan slice, const Tally& part) {
        if (part.timed > 0 && slice.end > window.span().begin && slice.begin < window.span().end)
          medians.push_back(part.low_us + part.spread_us);
      });
      if (!medians.empty()) waits.push_back(median(std::move(medians)) - all.low_us);
    }
  }
  return median(std::move(waits));
}

bool is_all_queued(const Window& window) {
  const std::vector<Flow>& table = window.table().flows;
  std::vector<uint32_t> flows;
  std::vector<double> timed;
  for (size_t id = 0; id < table.size(); id += 1 + table.size() / kMaxFlowsFollowed) {
    if (!table[id].is_probe() || window[id][kSmall].timed == 0) continue;
    flows.push_back(static_cast<uint32_t>(id));
    timed.push_back(window[id][kSmall].timed);
  }
  return median(std::move(timed)) < kParams.causes.round_trips_for_rate &&
         median_wait_us(window, flows) > kParams.causes.min_wait_us;
}

}  // namespace graylink
