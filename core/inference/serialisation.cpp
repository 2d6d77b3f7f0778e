#include "core/inference/serialisation.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "core/inference/densities.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr int kMaxSerialisationSweeps = 8;
constexpr size_t kMaxGapsSampled = 2048;
constexpr double kMedianError = 1.253;  // over that of a mean
constexpr double kClippedScales = 2;

bool has_gap(const Flow& flow, const BySize<Tally>& tallies, const Router& router) {
  if (!flow.is_probe() || flow.src == flow.dst || flow.bytes[kLarge] == 0) return false;
  // The fastest of fewer round trips is slower, as where large packets are lost.
  const auto [few, many] = std::minmax(tallies[kSmall].timed, tallies[kLarge].timed);
  const auto is_traced = [&](const Route& route) {
    return std::ranges::all_of(route, [&](GroupId group) { return router.is_one_hop(group); });
  };
  return few >= std::max({kParams.capacity.min_round_trips, many / 2,
                          static_cast<float>(tallies[kLarge].noise().min_round_trips)}) &&
         is_traced(flow.forward) && is_traced(flow.back);
}

}  // namespace

SerialisationFit::SerialisationFit(const Window& window, const Incidence& incidence)
    : incidence_(incidence), table_(window.table()) {
  measure(window);
  if (bits_ == 0) return;
  recentre();
  for (int sweep = 0; sweep < kMaxSerialisationSweeps; ++sweep) {
    bool has_moved = false;
    for (const LinkId cable : screen()) has_moved |= refit(cable);
    if (sweep > 0 && !has_moved) break;
    fit_nic_biases();
    recentre();
  }
  pool_nic_biases();
}

void SerialisationFit::pool_nic_biases() {
  const Router& router = *table_.router;
  leaf_biases_.resize(table_.fabric->nodes().size());
  for (NodeId leaf = 0; leaf < leaf_biases_.size(); ++leaf) {
    if (router.tier(leaf) != 1) continue;
    std::vector<double> biases;
    for (const LinkId link : table_.fabric->links_from(leaf)) {
      if (!router.joins_switches(link)) biases.push_back(levels_[link]);
    }
    leaf_biases_[leaf] = static_cast<float>(median(std::move(biases)));
  }
}

void SerialisationFit::measure(const Window& window) {
  gaps_.resize(table_.flows.size());
  levels_.resize(table_.fabric->link_count());
  const auto kind_of = [&](uint32_t id) {
    return std::pair(table_.flows[id].bytes, window[id][kLarge].software_clock);
  };
  std::vector<uint32_t> usable;
  std::map<decltype(kind_of(0)), size_t> kinds;
  for (uint32_t id = 0; id < table_.flows.size(); ++id) {
    if (!has_gap(table_.flows[id], window[id], *table_.router)) continue;
    usable.push_back(id);
    ++kinds[kind_of(id)];
  }
  if (usable.empty()) return;
  const auto kind =
      std::ranges::max_element(kinds, {}, [](const auto& it) { return it.second; })->first;
  software_clock_ = kind.second;
  std::map<std::pair<size_t, int32_t>, std::vector<uint32_t>> by_length;
  for (const uint32_t id : usable) {
    const Flow& flow = table_.flows[id];
    if (kind_of(id) == kind)
      by_length[{flow.forward.size() + flow.back.size(), flow.tclass}].push_back(id);
  }
  std::vector<double> round_trips;
  for (auto& [length, flows] : by_length) {
    if (flows.size() < kParams.capacity.min_peers) continue;
    for (const uint32_t id : flows) {
      gaps_[id] = {window[id][kLarge].low_us - window[id][kSmall].low_us,
                   static_cast<uint32_t>(peers_.size())};
      if (round_trips.size() < kMaxGapsSampled) round_trips.push_back(window[id][kSmall].low_us);
    }
    peers_.push_back({length.first, length.second, std::move(flows)});
    bits_ = 8.0 * (kind.first[kLarge] - kind.first[kSmall]);
  }
  std::ranges::sort(round_trips);
  floor_us_ = std::max(kParams.capacity.min_fault_us,
                       noise().min_sending_ratio * quantile(round_trips, noise().low_quantile));
}

void SerialisationFit::recentre() {
  for (Peers& peers : peers_) {
    std::vector<double> sample;
    for (size_t i = 0; i < peers.flows.size(); i += 1 + peers.flows.size() / kMaxGapsSampled)
      sample.push_back(gaps_[peers.flows[i]].residual);
    const Spread spread = spread_of(std::move(sample));
    peers.centre += spread.centre;
    peers.scale = std::max(spread.scale, kParams.capacity.min_noise_us);
    for (const uint32_t id : peers.flows) gaps_[id].residual -= static_cast<float>(spread.centre);
  }
}

// The cables that are worth a fit, the plainest first.
std::vector<LinkId> SerialisationFit::screen() const {
  struct Sum {
    float scores = 0;
    float count = 0;
  };
  std::vector<Sum> sums(levels_.size());
  for (const Peers& peers : peers_) {
    for (const uint32_t id : peers.flows) {
      const auto score = static_cast<float>(
          std::clamp(gaps_[id].residual / peers.scale, -kClippedScales, kClippedScales));
      for (const Route* route : {&table_.flows[id].forward, &table_.flows[id].back}) {
        for (const GroupId link : *route) {
          if (link < sums.size()) sums[link] = {sums[link].scores + score, sums[link].count + 1};
        }
      }
    }
  }
  const auto z_of = [](float scores, float count) {
    return std::abs(scores) / std::sqrt(std::max(count, 1.0F));
  };
  std::vector<std::pair<float, LinkId>> ranked;
  for (LinkId link = 0; link < sums.size(); link += 2) {
    const auto& [out, back] = std::tie(sums[link], sums[reverse(link)]);
    const float z = std::max({z_of(out.scores + back.scores, out.count + back.count),
                              z_of(out.scores, out.count), z_of(back.scores, back.count)});
    const bool is_free =
        table_.router->joins_switches(link) && (levels_[link] != 0 || levels_[reverse(link)] != 0);
    if (is_free || z > kParams.capacity.errors_to_screen) ranked.emplace_back(-z, link);
  }
  std::ranges::sort(ranked);
  std::vector<LinkId> cables;
  cables.reserve(ranked.size());
  for (const auto& [z, link] : ranked) cables.push_back(link);
  return cables;
}

// Gives a cable the level that its flows show, one way or both, if they show one. Returns whether
// that is news.
bool SerialisationFit::refit(LinkId cable) {
  const std::array before{levels_[cable], levels_[reverse(cable)]};
  for (const LinkId link : {cable, reverse(cable)}) move({link, false}, -levels_[link]);
  Place place{cable};
  Estimate best = estimate(place);
  const auto z_of = [](const Estimate& it) { return std::abs(it.us) / it.error_us; };
  double least_z = kParams.capacity.one_way_over_both * z_of(best);
  for (const LinkId link : {cable, reverse(cable)}) {
    const Estimate one_way =
        table_.router->joins_switches(link) ? estimate({link, false}) : Estimate{};
    if (z_of(one_way) <= least_z) continue;
    place = {link, false};
    best = one_way;
    least_z = z_of(best);
  }
  const bool is_nics = !table_.router->joins_switches(cable);
  if (is_nics || z_of(best) > kParams.capacity.errors_to_differ) move(place, best.us);
  return std::abs(levels_[cable] - before[0]) + std::abs(levels_[reverse(cable)] - before[1]) >
         4 * best.error_us;
}

// Every round trip of a NIC crosses its cable both ways, so its bias counts as that cable's.
void SerialisationFit::fit_nic_biases() {
  for (LinkId cable = 0; cable < levels_.size(); cable += 2) {
    if (table_.router->joins_switches(cable)) continue;
    double sum = 0;
    double count = 0;
    for_each_flow({cable}, [&](uint32_t flow, double crossings) {
      const double most = kClippedScales * scale_of(flow);
      sum += std::clamp<double>(gaps_[flow].residual, -most, most) / crossings;
      ++count;
    });
    move({cable}, sum / (count + kParams.capacity.flows_of_prior));
  }
}

// Calls visit(flow, how often it crosses the place).
template <class Visit>
void SerialisationFit::for_each_flow(Place place, Visit visit) const {
  auto out = incidence_.passages(place.link);
  auto home = place.both_ways ? incidence_.passages(reverse(place.link)) : decltype(out)();
  const auto next = [](auto passages) {
    return passages.empty() ? kNone : uint32_t{passages.front().flow};
  };
  while (!out.empty() || !home.empty()) {
    const uint32_t id = std::min(next(out), next(home));
    const size_t goes_out = next(out) == id ? 1 : 0;
    const size_t comes_home = next(home) == id ? 1 : 0;
    if (gaps_[id].peers != kNone) visit(id, static_cast<double>(goes_out + comes_home));
    out = out.subspan(goes_out);
    home = home.subspan(comes_home);
  }
}

void SerialisationFit::move(Place place, double us) {
  if (us == 0) return;
  for_each_flow(place, [&](uint32_t flow, double crossings) {
    gaps_[flow].residual -= static_cast<float>(crossings * us);
  });
  levels_[place.link] += static_cast<float>(us);
  if (place.both_ways) levels_[reverse(place.link)] += static_cast<float>(us);
}

double SerialisationFit::level_of(Place place) const {
  return (levels_[place.link] + levels_[place.both_ways ? reverse(place.link) : place.link]) / 2;
}

// A queue that stands makes a link's gaps noisy in either sign, so its own spread counts.
SerialisationFit::Estimate SerialisationFit::estimate(Place place) const {
  std::vector<double> shares;
  double scales = 0;
  for_each_flow(place, [&](uint32_t flow, double crossings) {
    shares.push_back(gaps_[flow].residual / crossings);
    scales += scale_of(flow) / crossings;
  });
  const size_t flows = shares.size();
  if (flows < kParams.capacity.min_flows) return {};
  const Spread own = spread_of(std::move(shares));
  const auto count = static_cast<double>(flows);
  return {level_of(place) + own.centre,
          kMedianError * std::max(own.scale, scales / count) / std::sqrt(count), flows};
}

std::optional<double> SerialisationFit::typical_us() const {
  if (peers_.empty() || peers_.front().links == peers_.back().links) return std::nullopt;
  return (peers_.back().centre - peers_.front().centre) /
         static_cast<double>(peers_.back().links - peers_.front().links);
}

// A round trip that climbs one tier more crosses four links more. Few flows tell a leaf's uplinks
// from the bias of its NICs, so only their sum stays the same from fit to fit.
std::optional<double> SerialisationFit::sending_us(LinkId link) const {
  const Router& router = *table_.router;
  const size_t below =
      4 * std::min<size_t>(router.tier(router.head(link)), router.tier(router.tail(link)));
  const auto shorter = std::ranges::find(peers_, below, &Peers::links);
  if (shorter == peers_.end() || incidence_.passages(link).size() < kParams.capacity.min_flows)
    return std::nullopt;
  const auto longer = std::ranges::find_if(peers_, [&](const Peers& it) {
    return it.links == below + 4 && it.tclass == shorter->tclass;
  });
  if (longer == peers_.end()) return std::nullopt;
  return (longer->centre - shorter->centre) / 4 + level_of({link}) +
         leaf_biases_[router.head(link)] + leaf_biases_[router.tail(link)];
}

std::vector<SerialisationFit::Place> SerialisationFit::outliers() const {
  std::vector<Place> places;
  for (LinkId link = 0; !peers_.empty() && link < levels_.size(); link += 2) {
    const auto [low, high] = std::minmax(levels_[link], levels_[reverse(link)]);
    if (high < floor_us_ / 2) continue;
    // Every NIC has some level, and in a large fabric thousands are high by chance.
    const auto flows = static_cast<double>(incidence_.passages(link).size());
    if (2 * high * std::sqrt(flows) <
            kParams.capacity.errors_to_differ * kMedianError * peers_.back().scale &&
        !table_.router->joins_switches(link))
      continue;
    places.push_back({high == levels_[link] ? link : reverse(link), low != 0});
  }
  return places;
}

std::optional<SerialisationFit::Residual> SerialisationFit::residual_of(uint32_t flow) const {
  if (gaps_[flow].peers == kNone) return std::nullopt;
  return Residual{gaps_[flow].residual, scale_of(flow)};
}

std::vector<uint32_t> SerialisationFit::flows_over(Place place) const {
  std::vector<uint32_t> flows;
  for_each_flow(place, [&](uint32_t flow, double /*crossings*/) { flows.push_back(flow); });
  return flows;
}

bool SerialisationFit::flows_agree(Place place, double excess_us) const {
  double spared = 0;
  double expected = 0;
  for_each_flow(place, [&](uint32_t flow, double crossings) {
    const double half = crossings * excess_us / 2;
    const double without = gaps_[flow].residual + 2 * half;
    spared += std::abs(without) < std::min(half, 3 * scale_of(flow)) ? 1 : 0;
    expected += kParams.capacity.spared_share +
                0.5 * std::erfc(half / scale_of(flow) / std::numbers::sqrt2);
  });
  return spared <= expected + 2 * std::sqrt(expected);
}

std::vector<std::pair<LinkId, double>> SerialisationFit::rivals(Place place,
                                                                double excess_us) const {
  struct Shared {
    size_t flows = 0;
    double own_crossings = 0;
    double crossings = 0;
  };
  std::map<LinkId, Shared> others;  // by the first link of their cables
  absl::flat_hash_map<uint32_t, double> added;
  for_each_flow(place, [&](uint32_t flow, double crossings) {
    added[flow] = crossings * excess_us;
    std::map<LinkId, double> crossed;
    for (const Route* route : {&table_.flows[flow].forward, &table_.flows[flow].back}) {
      for (const GroupId link : *route) {
        if (link < levels_.size()) ++crossed[std::min(link, reverse(link))];
      }
    }
    for (const auto& [cable, times] : crossed) {
      Shared& shared = others[cable];
      shared = {shared.flows + 1, shared.own_crossings + crossings, shared.crossings + times};
    }
  });
  std::vector<std::pair<LinkId, double>> found;
  for (const auto& [cable, shared] : others) {
    if (cable / 2 == place.link / 2 || 2 * shared.flows < added.size()) continue;
    std::map<uint32_t, double> changes(added.begin(), added.end());
    const double instead_us = excess_us * shared.own_crossings / shared.crossings;
    for_each_flow({cable},
                  [&](uint32_t flow, double times) { changes[flow] -= times * instead_us; });
    double log_odds = 0;
    for (const auto& [flow, change] : changes) {
      const double variance = scale_of(flow) * scale_of(flow);
      log_odds += std::log(student(gaps_[flow].residual + change, variance) /
                           student(gaps_[flow].residual, variance));
    }
    found.emplace_back(cable, log_odds);
  }
  return found;
}

}  // namespace graylink::inference
