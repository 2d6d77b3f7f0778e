#include "core/findings/readings.hpp"

#include <algorithm>
#include <cmath>

#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr double kMostChanceNeverCrossed = 0.05;
constexpr double kMostOddShare = 0.25;
constexpr size_t kReadingSample = 2048;

// What speaks for the health of one link.
struct Exposure {
  float packets = 0;
  float flows = 0;
  float odd_flows = 0;
  float log_never_crossed = 0;  // the chance that no flow took it at all

  bool is_enough() const {
    const bool mostly_normal = odd_flows <= 2 || odd_flows < kMostOddShare * (flows + odd_flows);
    return packets >= kPacketsToObserve && flows > 0 &&
           log_never_crossed <= std::log(kMostChanceNeverCrossed) && mostly_normal;
  }
};

// A port vouches for a link if it would have counted what the link lost.
bool is_counted(const Ports& ports, LinkId link) {
  const PortView* receiver = ports.at_head(link);
  const PortView* sender = ports.at_tail(link);
  const auto is_clean = [](const PortView* port, Count traffic, Count events) {
    return port != nullptr && port->whole.has(events) &&
           port->whole[traffic] >= kPacketsToObserve &&
           port->whole[events] <= 2 + 1e-4 * port->whole[traffic];
  };
  return is_clean(receiver, Count::rx_packets, Count::gaps_seen) ||
         is_clean(sender, Count::tx_packets, Count::naks_received) ||
         (receiver != nullptr && !receiver->whole.has(Count::gaps_seen) &&
          receiver->counts_damage() && receiver->whole[Count::rx_packets] >= kPacketsToObserve);
}

constexpr uint8_t bit_of(Family family) {
  return static_cast<uint8_t>(1U << static_cast<unsigned>(family));
}

struct Sums {
  float packets = 0;
  float lost = 0;
  float delay_us = 0;
  float timed = 0;
};

// Sums by group become sums by link, each link taking its share.
template <class Sum, class Share>
void spread_over_links(const EcmpGroups& groups, LinkId links, std::vector<Sum>& sums,
                       Share share) {
  for (GroupId group = links; group < sums.size(); ++group) {
    if (sums[group].packets == 0) continue;
    for (const LinkId link : groups.links(group))
      share(sums[link], sums[group], groups.share(group));
  }
  sums.resize(links);
}

}  // namespace

std::vector<bool> observed_links(const Window& window, const std::vector<bool>& is_odd,
                                 const Ports& ports) {
  const FlowTable& table = window.table();
  std::vector<Exposure> sums(table.router->groups().size());
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const auto& [small, large] = window[id];
    const float timed = small.timed + large.timed;
    const float delivered =
        std::max(static_cast<float>(small.sent + large.sent) - small.lost - large.lost, timed);
    for (const auto& [route, packets] :
         {std::pair(&flow.forward, delivered), {&flow.back, flow.is_probe() ? delivered : timed}}) {
      if (packets <= 0 && !is_odd[id]) continue;
      for (const GroupId group : *route) {
        (is_odd[id] ? sums[group].odd_flows : sums[group].flows) += 1;
        sums[group].packets += is_odd[id] ? 1e-3F : packets;
      }
    }
  }
  const LinkId links = table.fabric->link_count();
  for (LinkId link = 0; link < links; ++link)
    sums[link].log_never_crossed = -100 * sums[link].flows;
  spread_over_links(
      table.router->groups(), links, sums, [](Exposure& link, const Exposure& group, float share) {
        link.packets += share * group.packets;
        link.flows += share * group.flows;
        link.odd_flows += share * group.odd_flows;
        link.log_never_crossed -= share * (1 + share / 2) * group.flows;  // log(1 - share), nearly
      });
  std::vector<bool> observed(links);
  for (LinkId link = 0; link < links; ++link) {
    observed[link] =
        sums[link].is_enough() || (sums[link].odd_flows == 0 && is_counted(ports, link));
  }
  return observed;
}

Readings::Readings(std::span<const BySize<float>> healthy_us, std::span<const Case> cases,
                   const FlowTable& table)
    : healthy_us_(healthy_us),
      blamed_links_(table.router->groups().size()),
      blamed_flows_(table.flows.size()) {
  for (const Case& c : cases) {
    if (!c.convicts()) continue;
    const uint8_t bit = bit_of(family_of(c.finding.symptom));
    for (const uint32_t flow : c.flows) blamed_flows_[flow] |= bit;
    const auto blame_link = [&](LinkId link) {
      blamed_links_[link] |= bit;
      for (const GroupId group : table.router->groups().holding(link)) blamed_links_[group] |= bit;
    };
    const auto blame = [&](const Suspect& suspect) {
      if (suspect.kind == Suspect::Kind::link) blame_link(suspect.id);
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
      if (tally.timed > 0 && healthy_us_[id][size] != 0)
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
    if (sent == 0) continue;
    uint8_t blamed_on_way = 0;
    const auto for_each_fan = [&](auto visit) {
      std::ranges::for_each(flow.forward, visit);
      if (flow.is_probe() || !std::isnan(delay[id])) std::ranges::for_each(flow.back, visit);
    };
    if (lost > 0 || blamed_flows_[id] != 0)
      for_each_fan([&](GroupId group) { blamed_on_way |= blamed_links_[group]; });
    const uint8_t explained = blamed_on_way | blamed_flows_[id];
    const auto length =
        static_cast<float>(flow.forward.size() + (flow.is_probe() ? flow.back.size() : 0));
    for_each_fan([&](GroupId group) {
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
                        std::isnan(delay[id]) ? 0 : delay[id]});
  }
  return readings;
}

}  // namespace graylink
