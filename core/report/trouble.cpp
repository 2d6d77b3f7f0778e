#include "core/report/trouble.hpp"

#include <set>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/inference/densities.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// "gpu1/nic0 → gpu2/nic0 and 3 more"
std::string pairs_of(const FlowTable& table, std::span<const uint32_t> flows) {
  std::set<std::string> pairs;
  for (const uint32_t id : flows) {
    pairs.insert(fmt::format("{} → {}", table.fabric->node(table.flows[id].src).name,
                             table.fabric->node(table.flows[id].dst).name));
  }
  return list_some({pairs.begin(), pairs.end()}, 2);
}

// The hosts whose agents the search holds to have left probes unanswered.
std::set<uint32_t> restarted_hosts(const inference::Incidence& incidence,
                                   const inference::Explanation& found) {
  std::set<uint32_t> hosts;
  for (const inference::FaultEstimate& estimate : found.estimates) {
    if (incidence.kind_of(estimate.fault.suspect) == inference::SuspectKind::agent &&
        estimate.probability >= kParams.confidence.finding)
      hosts.insert(incidence.index_of(estimate.fault.suspect));
  }
  return hosts;
}

}  // namespace

std::string lossy_flows(const Window& whole, const inference::Incidence& incidence,
                        const inference::LossAnalysis& loss) {
  const FlowTable& table = whole.table();
  const std::set<uint32_t> restarted = restarted_hosts(incidence, loss.found);
  const double usual = std::min(loss.model.floor(), kParams.loss.max_healthy_background);
  std::vector<uint32_t> lossy;
  std::set<std::pair<NodeId, NodeId>> pairs;
  bool has_probe = false;
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const double lost = whole[id][kSmall].lost + whole[id][kLarge].lost;
    if (lost < kParams.loss.min_unexplained || flow.is_timeout() ||
        (flow.is_probe() && restarted.contains(table.host_of[flow.dst])))
      continue;
    const double sent = whole[id][kSmall].sent + whole[id][kLarge].sent;
    if (inference::poisson_gain(lost, 2 * usual * sent) < kParams.loss.log_odds_unexplained)
      continue;
    lossy.push_back(id);
    pairs.insert({flow.src, flow.dst});
    has_probe = has_probe || flow.is_probe();
  }
  // A few of a job's flows lose packets for reasons of their own, and a probe has none.
  const double expected = kParams.loss.usual_outliers * static_cast<double>(table.flows.size());
  if (!has_probe && static_cast<double>(lossy.size()) <= expected) return "";
  Tally sum;
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    if (!pairs.contains({table.flows[id].src, table.flows[id].dst})) continue;
    for (const Tally& tally : whole[id]) sum.add(tally);
  }
  return fmt::format("{} lost {} of {}, and no link can be singled out", pairs_of(table, lossy),
                     format_count(static_cast<uint64_t>(sum.lost)),
                     count_of(static_cast<uint64_t>(sum.sent), "packet"));
}

std::string slow_flows(const Window& whole, const inference::DelayAnalysis& delay) {
  std::vector<uint32_t> slow;
  double expected = 1;
  for (uint32_t id = 0; id < delay.model.trials().size(); ++id) {
    const uint32_t flow = delay.model.trials()[id].flow;
    expected += noise_of(whole[flow][kSmall].software_clock || whole[flow][kLarge].software_clock)
                    .max_odd_flows;
    if (delay.model.is_outlier(id, {})) slow.push_back(flow);
  }
  if (static_cast<double>(slow.size()) <= expected) return "";
  return fmt::format("{} of {} are slower than their peers ({}), and no link can be singled out",
                     format_count(slow.size()), count_of(delay.model.trials().size(), "flow"),
                     pairs_of(whole.table(), slow));
}

std::string slow_episode(std::span<const inference::Episode> episodes, const Window& whole) {
  const FlowTable& table = whole.table();
  const auto is_timed_by_nic = [&](uint32_t flow) {
    return std::ranges::none_of(whole[flow], &Tally::software_clock);
  };
  for (const inference::Episode& episode : episodes) {
    const auto flows = static_cast<size_t>(std::ranges::count_if(episode.flows, is_timed_by_nic));
    if (!episode.is_slow || flows < std::min(kParams.confidence.min_flows, table.flows.size()) ||
        episode.span.length() < ticks_in(kParams.episodes.min_unexplained_s))
      continue;
    return fmt::format(
        "round trips were slower than at other times from {} s to {} s into the recording ({}), "
        "and no link can be singled out",
        (episode.span.begin - whole.span().begin) / kTicksPerSecond,
        (episode.span.end - whole.span().begin) / kTicksPerSecond, pairs_of(table, episode.flows));
  }
  return "";
}

}  // namespace graylink
