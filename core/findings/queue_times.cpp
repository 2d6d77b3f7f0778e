#include "core/findings/queue_times.hpp"

#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/evidence/waits.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr uint32_t kMaxFollowed = 256;  // flows, through time

bool is_within(TimeSpan slice, TimeSpan span) {
  const Tick middle = slice.begin + slice.length() / 2;
  return middle >= span.begin && middle <= span.end;
}

}  // namespace

std::optional<QueueTimes::Waits> QueueTimes::waits_of(uint32_t flow, TimeSpan span) const {
  if (!window_.table().flows[flow].is_probe()) return std::nullopt;
  const uint32_t trial = low_ != nullptr ? low_->trial_of(flow, false) : kNone;
  Waits sum;
  double timed = 0;
  for (const size_t size : {kSmall, kLarge}) {
    const Tally& all = window_[flow][size];
    if (all.timed == 0 || all.software_clock) continue;
    double calm_us = all.low_us;
    window_.for_each_slice(flow, size, [&](TimeSpan /*slice*/, const Tally& part) {
      if (part.timed > 0) calm_us = std::min<double>(calm_us, part.low_us);
    });
    if (trial != kNone && low_->trials()[trial].weight[size] > 0)
      calm_us = std::min(calm_us, low_->healthy_us(trial, size));
    const double limit_us =
        calm_us + std::max(kParams.delay.min_queue_us, all.noise().min_queue_ratio * calm_us);
    window_.for_each_slice(flow, size, [&](TimeSpan slice, const Tally& part) {
      if (!is_within(slice, span)) return;
      timed += part.timed;
      if (part.timed == 0 || part.low_us + part.late_us <= limit_us) return;
      sum.share += part.low_us > limit_us ? part.timed : part.late;
      sum.mean_us += part.timed * (part.low_us - calm_us) + part.late * part.late_us;
    });
  }
  if (timed == 0) return std::nullopt;
  return Waits{sum.share / timed, sum.mean_us / timed};
}

double QueueTimes::share_elsewhere(std::span<const uint32_t> flows) {
  const auto count = static_cast<uint32_t>(window_.table().flows.size());
  if (sample_.empty()) {
    for (uint32_t flow = 0; flow < count; flow += 1 + count / kMaxFollowed) {
      if (const auto waits = waits_of(flow, window_.timeline().span))
        sample_.emplace_back(flow, waits->share);
    }
  }
  std::vector<double> shares;
  for (const auto& [flow, share] : sample_) {
    if (!std::ranges::binary_search(flows, flow)) shares.push_back(share);
  }
  return median(std::move(shares));
}

std::optional<QueueTimes::Waits> QueueTimes::waits_of(const Candidate& c) const {
  const TimeSpan course = span_of(c.finding, window_.timeline());
  std::vector<double> shares;
  std::vector<double> means;
  for (const uint32_t flow :
       std::span(c.flows).first(std::min<size_t>(c.flows.size(), kMaxFollowed))) {
    const std::optional<Waits> waits = waits_of(flow, course);
    if (!waits) continue;
    shares.push_back(waits->share);
    means.push_back(waits->mean_us);
  }
  if (shares.empty()) return std::nullopt;
  return Waits{median(std::move(shares)), median(std::move(means))};
}

void QueueTimes::compare(Candidate& queue) {
  const std::optional<Waits> waits = waits_of(queue);
  if (!waits) return;

  // One burst stands for all of its own time, so it is spread over that of several steps.
  const auto& params = kParams.queues;
  const Tick probed = span_probed(window_, queue.flows.front()).length();
  const Tick length = std::min(span_of(queue.finding, window_.timeline()).length(), probed);
  const Tick steps = std::min(ticks_in(params.several_steps_s), probed);
  const double part = static_cast<double>(length) / std::max({length, steps, 1});
  const double enough = params.min_share + params.over_elsewhere * share_elsewhere(queue.flows);
  if (probed < ticks_in(params.one_step_s)) queue.sampling = Sampling::undersampled;
  if (part * waits->share >= std::min(enough, params.standing_share)) return;
  const bool is_deep = part * waits->mean_us > params.max_mean_wait_us;
  queue.queueing = is_deep ? Queueing::deep : Queueing::ordinary;
}

}  // namespace graylink
