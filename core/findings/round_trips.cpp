#include "core/findings/round_trips.hpp"

#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxSampled = 512;

std::vector<uint32_t> sample_of_flows(const Window& window) {
  std::vector<uint32_t> flows;
  const size_t count = window.table().flows.size();
  for (size_t flow = 0; flow < count; flow += 1 + count / kMaxSampled)
    flows.push_back(static_cast<uint32_t>(flow));
  return flows;
}

// Software stamps cannot tell a queue from a busy CPU.
std::vector<double> waits_of(const Window& window, std::span<const uint32_t> flows) {
  std::vector<double> waits;
  for (const uint32_t flow : flows) {
    for (const Tally& tally : window[flow]) {
      if (tally.timed > 1 && !tally.noise().includes_host_time) waits.push_back(tally.waiting_us());
    }
  }
  return waits;
}

// A quantile of the number of round trips that these probe flows have; 0 if none was timed.
double round_trips_of(const Window& window, std::span<const uint32_t> flows, double share) {
  std::vector<double> timed;
  for (const uint32_t flow : flows) {
    const float own = window[flow][kSmall].timed + window[flow][kLarge].timed;
    if (own > 0 && window.table().flows[flow].is_probe()) timed.push_back(own);
  }
  std::ranges::sort(timed);
  return quantile(timed, share);
}

}  // namespace

double typical(const Window& window, std::span<const uint32_t> flows, float Tally::* time,
               float Tally::* weight) {
  std::vector<double> times;
  for (const uint32_t flow : flows) {
    for (const Tally& tally : window[flow]) {
      if (tally.*weight > 0) times.push_back(tally.*time);
    }
  }
  return median(std::move(times));
}

Spread lateness_of(const Window& window, std::span<const uint32_t> flows) {
  std::vector<double> times;
  for (const uint32_t flow : flows) {
    for (const Tally& tally : window[flow]) {
      if (tally.late > 0) times.push_back(tally.late_us);
    }
  }
  return spread_of(std::move(times));
}

bool is_later_than_usual(const Window& window, double us) {
  return us > kParams.causes.wait_over_usual * lateness_of(window, sample_of_flows(window)).centre;
}

const NoiseProfile& noise_of(const Window& window, std::span<const uint32_t> flows) {
  return noise_of(std::ranges::any_of(flows, [&](uint32_t flow) {
    return std::ranges::any_of(window[flow], &Tally::software_clock);
  }));
}

bool wait_in_a_queue(const Window& window, std::span<const uint32_t> flows) {
  std::vector<double> own = waits_of(window, flows);
  return !own.empty() &&
         median(std::move(own)) >
             kParams.causes.min_wait_us +
                 kParams.causes.wait_over_usual * median(waits_of(window, sample_of_flows(window)));
}

bool only_wait(const Window& window, std::span<const uint32_t> flows) {
  const auto wait_of = [&](std::span<const uint32_t> some) {
    std::vector<double> waits;
    for (const uint32_t flow : some) {
      for (const Tally& tally : window[flow]) {
        if (tally.timed > 1)
          waits.push_back(tally.spread_us + tally.late_us * tally.late / tally.timed);
      }
    }
    return median(std::move(waits));
  };
  const auto has_lost = [&](uint32_t flow) {
    return window[flow][kSmall].lost + window[flow][kLarge].lost > 0;
  };
  std::vector<uint32_t> others = sample_of_flows(window);
  std::erase_if(others, [&](uint32_t flow) { return std::ranges::binary_search(flows, flow); });
  return std::ranges::none_of(flows, has_lost) && !others.empty() &&
         wait_of(flows) >
             kParams.causes.min_wait_us + kParams.causes.slight_wait_over_usual * wait_of(others);
}

bool are_undersampled(const Window& window, std::span<const uint32_t> flows, bool grows_with_size) {
  const double timed = round_trips_of(window, flows, 0.5);
  if (timed == 0) return false;
  if (grows_with_size && timed < kParams.causes.round_trips_for_rate) return true;
  const NoiseProfile& noise = noise_of(window, flows);
  // After a restart, half of a small fabric's flows may be new or ended.
  const double usual = round_trips_of(window, sample_of_flows(window), 0.8);
  return timed < std::clamp(usual / 2, noise.min_round_trips, noise.ample_round_trips);
}

bool were_cut_short(const Window& window, std::span<const uint32_t> flows) {
  const double timed = round_trips_of(window, flows, 0.5);
  const double usual = round_trips_of(window, sample_of_flows(window), 0.8);
  return timed > 0 && timed < std::min(usual / 2, noise_of(window, flows).ample_round_trips);
}

bool medians_differ_by_size(const Window& window, const inference::DelayModel& model,
                            std::span<const uint32_t> flows, double expected_us) {
  std::vector<double> gaps;
  for (const uint32_t flow : flows.first(std::min(flows.size(), kMaxSampled))) {
    const uint32_t trial = model.trial_of(flow, false);
    const BySize<float>& weight = model.trials()[trial].weight;
    if (weight[kSmall] == 0 || weight[kLarge] == 0) continue;
    const auto excess = [&](size_t size) {
      std::vector<double> medians;
      window.for_each_slice(flow, size, [&](TimeSpan, const Tally& part) {
        if (part.timed > 0) medians.push_back(part.low_us + part.spread_us);
      });
      return median(std::move(medians)) - model.healthy_us(trial, size);
    };
    gaps.push_back(excess(kLarge) - excess(kSmall));
  }
  return gaps.empty() || median(std::move(gaps)) > expected_us / 2;
}

}  // namespace graylink
