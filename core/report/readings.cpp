#include "core/report/readings.hpp"

#include <algorithm>
#include <cmath>

#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kReadingSample = 2048;

constexpr uint8_t bit_of(Family family) {
  return static_cast<uint8_t>(1U << static_cast<unsigned>(family));
}

struct Sums {
  float packets = 0;
  float lost = 0;
  float delay_us = 0;
  float timed = 0;
};

}  // namespace

Readings::Readings(std::span<const BySize<float>> healthy_us, std::span<const Candidate> candidates,
                   const FlowTable& table)
    : healthy_us_(healthy_us),
      blamed_links_(table.router->groups().size()),
      blamed_flows_(table.flows.size()) {
  for (const Candidate& c : candidates) {
    if (!c.is_significant()) continue;
    const uint8_t bit = bit_of(family_of(c.finding.symptom));
    for (const uint32_t flow : c.flows) blamed_flows_[flow] |= bit;
    const auto blame_link = [&](LinkId link) {
      blamed_links_[link] |= bit;
      for (const GroupId group : table.router->groups().holding(link)) blamed_links_[group] |= bit;
    };
    const auto blame = [&](const Suspect& suspect) {
      if (suspect.is_fabric_link()) blame_link(suspect.id);
      if (suspect.kind == Suspect::Kind::link || suspect.kind == Suspect::Kind::host) return;
      for (const LinkId link : table.fabric->links_from(suspect.id)) blame_link(reverse(link));
    };
    blame(c.finding.suspect);
    std::ranges::for_each(c.finding.alternatives, blame);
  }
}

// NaN for a flow that was not timed. The lowest of a few samples lies above that of many, so the
// window's own typical flow is taken for zero.
std::vector<float> Readings::delays(const Window& window) const {
  std::vector<float> delays(blamed_flows_.size(), NAN);
  std::vector<double> sample;
  for (size_t id = 0; id < delays.size(); ++id) {
    for (const size_t size : {kSmall, kLarge}) {
      const Tally& tally = window[id][size];
      if (tally.timed > 0 && id < healthy_us_.size() && healthy_us_[id][size] != 0)
        delays[id] = tally.low_us - healthy_us_[id][size];
    }
    if (id % (1 + delays.size() / kReadingSample) == 0 && blamed_flows_[id] == 0 &&
        !std::isnan(delays[id])) {
      sample.push_back(delays[id]);
    }
  }
  const Spread noise = spread_of(std::move(sample));
  for (size_t id = 0; id < delays.size(); ++id) {
    delays[id] -= static_cast<float>(noise.centre);
    // A mean over a link's flows would follow the tail of their noise.
    if (blamed_flows_[id] == 0 && delays[id] > 2 * noise.scale)
      delays[id] = static_cast<float>(2 * noise.scale);
  }
  return delays;
}

Period Readings::by_link(const Window& window) const {
  const FlowTable& table = window.table();
  const std::vector<float> delay = delays(window);
  std::vector<Sums> sums(table.router->groups().size());
  for (size_t id = 0; id < delay.size(); ++id) {
    const Flow& flow = table.flows[id];
    const auto& [small, large] = window[id];
    const float sent =
        std::max(static_cast<float>(small.sent + large.sent), small.timed + large.timed);
    const float lost = small.lost + large.lost;
    if (sent == 0 || flow.is_timeout()) continue;
    uint8_t blamed_on_way = 0;
    const auto for_each_group = [&](auto visit) {
      std::ranges::for_each(flow.forward, visit);
      if (flow.loses_both_ways() || !std::isnan(delay[id])) std::ranges::for_each(flow.back, visit);
    };
    if (lost > 0 || blamed_flows_[id] != 0)
      for_each_group([&](GroupId group) { blamed_on_way |= blamed_links_[group]; });
    const uint8_t explained = blamed_on_way | blamed_flows_[id];
    const auto length =
        static_cast<float>(flow.forward.size() + (flow.loses_both_ways() ? flow.back.size() : 0));
    for_each_group([&](GroupId group) {
      const uint8_t elsewhere = explained == 0 ? 0 : explained & ~blamed_links_[group];
      Sums& sum = sums[group];
      sum.packets += sent;
      // Loss that nothing explains is shared out along the way.
      if ((elsewhere & bit_of(Family::lossy)) == 0)
        sum.lost += (explained & bit_of(Family::lossy)) != 0 ? lost : lost / length;
      if ((elsewhere & bit_of(Family::slow)) != 0 || std::isnan(delay[id])) return;
      sum.delay_us += delay[id];
      sum.timed += 1;
    });
  }
  spread_over_links(table.router->groups(), table.fabric->link_count(), sums,
                    [](Sums& link, const Sums& group, float share) {
                      link = {link.packets + share * group.packets, link.lost + share * group.lost,
                              link.delay_us + share * group.delay_us,
                              link.timed + share * group.timed};
                    });
  Period period{window.timeline().seconds_at(window.span().begin),
                window.timeline().seconds_at(window.span().end)};
  period.links.reserve(sums.size());
  for (const Sums& sum : sums) {
    period.links.push_back(
        {sum.packets, sum.lost, sum.timed > 0 ? sum.delay_us / sum.timed : 0, sum.timed > 0});
  }
  return period;
}

// Loss of an unknown direction is put where a finding is, and otherwise shared out.
float Readings::lost_back(const Flow& flow, const BySize<Tally>& tallies) const {
  const auto& [small, large] = tallies;
  const float back = small.lost_return + large.lost_return;
  const float unknown = small.lost + large.lost - small.lost_forward - large.lost_forward - back;
  if (!flow.loses_both_ways() || unknown <= 0) return back;
  const auto is_lossy = [&](GroupId group) {
    return (blamed_links_[group] & bit_of(Family::lossy)) != 0;
  };
  const bool is_out = std::ranges::any_of(flow.forward, is_lossy);
  if (is_out == std::ranges::any_of(flow.back, is_lossy)) return back + unknown / 2;
  return is_out ? back : back + unknown;
}

std::vector<FlowReading> Readings::by_flow(const Window& window) const {
  const std::vector<float> delay = delays(window);
  std::vector<FlowReading> readings;
  readings.reserve(delay.size());
  for (size_t id = 0; id < delay.size(); ++id) {
    const Flow& flow = window.table().flows[id];
    const auto& [small, large] = window[id];
    if (small.empty() && large.empty()) continue;
    readings.push_back({flow.src, flow.dst, static_cast<float>(small.sent + large.sent),
                        small.lost + large.lost, large.timed > 0 ? large.low_us : small.low_us,
                        std::isnan(delay[id]) ? 0 : delay[id], lost_back(flow, window[id]),
                        flow.loses_both_ways()});
  }
  return readings;
}

}  // namespace graylink
