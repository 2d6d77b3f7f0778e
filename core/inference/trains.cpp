#include "core/inference/trains.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr size_t kMaxTrainsSampled = 4096;

// Where the closer half of them are densest. Most others are disturbed, and a few are closed up.
double floor_among(std::span<const double> sorted) {
  const size_t width = (sorted.size() + 3) / 5;
  size_t best = 0;
  for (size_t i = 1; i + width <= sorted.size() / 2; ++i) {
    if (sorted[i + width] - sorted[i] < sorted[best + width] - sorted[best]) best = i;
  }
  return quantile(sorted.subspan(best, width + 1), 0.5);
}

double count_below(std::span<const double> sorted, double us) {
  return static_cast<double>(std::ranges::lower_bound(sorted, us) - sorted.begin());
}

}  // namespace

TrainFit::TrainFit(const Window& window, const Incidence& incidence, double bits)
    : window_(window), incidence_(incidence) {
  if (bits == 0) return;
  const std::vector<Flow>& flows = window.table().flows;
  legs_.resize(flows.size());
  std::vector<uint32_t> timed;
  for (uint32_t id = 0; id < flows.size(); ++id) {
    const auto [out_us, back_us] = window[id][kLarge].train_us;
    if (out_us + back_us == 0 || flows[id].src == flows[id].dst) continue;
    const auto scale = static_cast<float>(bits / 8 / (flows[id].bytes[kLarge] + kHeaderBytes));
    legs_[id] = {out_us * scale, back_us * scale};
    timed.push_back(id);
  }
  std::vector<double> waits;
  for (size_t i = 0; i < timed.size(); i += 1 + timed.size() / kMaxTrainsSampled) {
    std::ranges::copy_if(legs_[timed[i]], std::back_inserter(sample_),
                         [](float us) { return us > 0; });
    waits.push_back(window[timed[i]][kSmall].spread_us);
    mean_trains_ += (trains_of(timed[i]) - mean_trains_) / static_cast<double>(waits.size());
  }
  std::ranges::sort(sample_);
  // Software stamps are late by any amount, so a train may look far too fast.
  const double least_us = quantile(sample_, 0.5) / kParams.trains.max_software_gain;
  if (!timed.empty() && window[timed.front()][kLarge].software_clock) {
    std::erase_if(sample_, [&](double us) { return us < least_us; });
    for (const uint32_t id : timed)
      std::ranges::replace_if(legs_[id], [&](float us) { return us < least_us; }, 0);
  }
  if (sample_.size() < 2 * kParams.capacity.min_peers) return;
  typical_us_ = floor_among(sample_);
  error_us_ = std::max(0.0, typical_us_ - quantile(sample_, 0.05)) / 1.645;
  std::ranges::sort(waits);
  if (!window[timed.front()][kLarge].software_clock)
    find_queues(quantile(waits, kParams.trains.calm_quantile));
}

void TrainFit::find_queues(double calm_wait_us) {
  const double long_wait_us = kParams.trains.busier_ratio * calm_wait_us + typical_us_;
  waiting_shares_.resize(window_.table().fabric->link_count());
  std::vector<float> flows(waiting_shares_.size());
  for (uint32_t id = 0; id < legs_.size(); ++id) {
    if (window_[id][kSmall].timed < 2) continue;
    const Flow& flow = window_.table().flows[id];
    const float waits = window_[id][kSmall].spread_us > long_wait_us ? 1 : 0;
    for (const Route* route : {&flow.forward, &flow.back}) {
      for (const GroupId link : *route) {
        if (link < flows.size())
          waiting_shares_[link] += (waits - waiting_shares_[link]) / ++flows[link];
      }
    }
  }
}

double TrainFit::trains_of(uint32_t flow) const {
  return std::clamp<double>(window_[flow][kLarge].trains, 1, kParams.trains.max_trains);
}

// Calls visit(flow, whether it is on its way back).
template <class Visit>
void TrainFit::for_each_leg(Place place, Visit visit) const {
  for (const LinkId link : {place.link, reverse(place.link)}) {
    if (typical_us_ == 0 || (link != place.link && !place.both_ways)) return;
    for (const Incidence::Passage passage : incidence_.passages(link))
      visit(uint32_t{passage.flow}, size_t{passage.back});
  }
}

std::vector<double> TrainFit::spacings_over(Place place, LinkId without) const {
  std::vector<double> spacings;
  for_each_leg(place, [&](uint32_t flow, size_t way) {
    const Flow& it = window_.table().flows[flow];
    const auto is_left_out = [&](GroupId link) { return link / 2 == without / 2; };
    if (legs_[flow][way] > 0 && std::ranges::none_of(way == 0 ? it.forward : it.back, is_left_out))
      spacings.push_back(legs_[flow][way]);
  });
  std::ranges::sort(spacings);
  return spacings;
}

TrainFit::Floor TrainFit::floor_of(Place place, LinkId without) const {
  const std::vector<double> spacings = spacings_over(place, without);
  if (spacings.size() < kParams.trains.min_trains) return {};
  Floor floor{floor_among(spacings)};
  for_each_leg(place, [&](uint32_t flow, size_t way) {
    if (legs_[flow][way] > 0) floor.trains += window_[flow][kLarge].trains;
  });
  return floor;
}

double TrainFit::likeliest_limit(Place place) const {
  const std::vector<double> spacings = spacings_over(place);
  std::pair best{0.0, 0.0};
  for (size_t i = 0; spacings.size() >= kParams.trains.min_trains && i <= spacings.size() / 3;
       i += 1 + spacings.size() / 32)
    best = std::max(best, {log_odds(place, spacings[i]), spacings[i]});
  return best.first > 0 ? best.second : 0;
}

double TrainFit::limit_below(double us) const {
  return us - std::max(kParams.trains.margin_ratio * us, kParams.trains.margin_errors * error_us_);
}

double TrainFit::log_odds(Place place, double limit_us, std::span<const LinkId> others) const {
  if (limit_us < kParams.trains.min_ratio * typical_us_) return 0;
  double legs = 0;
  double fast = 0;
  double slow_trains = 0;
  for_each_leg(place, [&](uint32_t flow, size_t way) {
    if (legs_[flow][way] == 0) return;
    ++legs;
    if (legs_[flow][way] < limit_us) {
      ++fast;
    } else {
      slow_trains += trains_of(flow);
    }
  });
  if (legs == 0) return 0;
  double other_legs = std::max(0.0, static_cast<double>(sample_.size()) - legs);
  double other_fast = std::clamp(count_below(sample_, limit_us) - fast, 0.0, other_legs);
  if (!others.empty()) other_legs = other_fast = 0;
  for (const LinkId link : others) {
    const std::vector<double> spacings = spacings_over({link}, place.link);
    other_legs += static_cast<double>(spacings.size());
    other_fast += count_below(spacings, limit_us);
  }
  const double usually_fast = (other_fast + 1) / (other_legs + 2);
  // A flow may be slow at another link, however many trains it has.
  const double chances = std::min(slow_trains / mean_trains_, (legs - fast) * 1.5);
  const double spared = kParams.trains.spared_share;
  return fast * std::log(spared) + (legs - fast) * std::log1p(-spared * usually_fast) -
         chances * std::log1p(-usually_fast);
}

// A queue may spread a train or close it up, so one that meets a queue says nothing of the suspect,
// unless the queue is its own. Those over another link must also go round the suspect.
TrainFit::Split TrainFit::split_at(LinkId over, double us, LinkId suspect) const {
  const auto is_in_the_way = [&](GroupId other) {
    if (other / 2 == suspect / 2) return over != suspect;
    return other < waiting_shares_.size() &&
           waiting_shares_[other] > 1 - kParams.trains.calm_quantile;
  };
  Split split;
  for_each_leg({over, false}, [&](uint32_t id, size_t way) {
    const Flow& flow = window_.table().flows[id];
    if (legs_[id][way] == 0 ||
        std::ranges::any_of(way == 0 ? flow.forward : flow.back, is_in_the_way))
      return;
    if (legs_[id][way] < us) {
      ++split.fast;
    } else {
      ++split.slow;
      split.slow_trains += trains_of(id);
    }
  });
  return split;
}

double TrainFit::log_odds_beyond(LinkId link, double us, std::span<const LinkId> others,
                                 CrossTraffic traffic) const {
  const auto [fast, slow, slow_trains] = split_at(link, us, link);
  if (slow == 0) return 0;
  const auto share_below = [&](double limit_us) {
    Split all;
    for (const LinkId other : others) {
      const Split split = split_at(other, limit_us, link);
      all = {all.fast + split.fast, all.slow + split.slow};
    }
    // Where they have few trains, they are taken to be like the whole fabric.
    const double everywhere =
        count_below(sample_, limit_us) / static_cast<double>(sample_.size() + 1);
    return (all.fast + 2 * everywhere) / (all.fast + all.slow + 2);
  };
  // A leg is the closest of its flow's trains, so the traffic must have met them all.
  const double expected = std::lerp(share_below(us), share_below(us - traffic.us),
                                    std::pow(traffic.share, slow_trains / slow));
  const double seen = (fast + 0.5) / (fast + slow + 1);
  if (seen >= expected) return 0;
  return fast * std::log(seen / expected) + slow * std::log((1 - seen) / (1 - expected));
}

// For each link, its slow trains less three times its fast ones. It is one pass in the order of the
// flows, since a large fabric's links are far apart in memory.
std::vector<int> TrainFit::count_slow_trains() const {
  const auto limit_us = static_cast<float>(kParams.trains.min_ratio * typical_us_);
  std::vector<int> balances(typical_us_ > 0 ? window_.table().fabric->link_count() : 0);
  for (uint32_t id = 0; !balances.empty() && id < legs_.size(); ++id) {
    const Flow& flow = window_.table().flows[id];
    for (const size_t way : {0, 1}) {
      if (legs_[id][way] == 0) continue;
      for (const GroupId link : way == 0 ? flow.forward : flow.back) {
        if (link < balances.size()) balances[link] += legs_[id][way] < limit_us ? -3 : 1;
      }
    }
  }
  return balances;
}

std::vector<TrainFit::Place> TrainFit::outliers() const {
  const std::vector<int> balances = count_slow_trains();
  std::vector<std::pair<double, Place>> ranked;
  for (LinkId link = 0; link < balances.size(); link += 2) {
    const int balance = std::max(balances[link], 0) + std::max(balances[reverse(link)], 0);
    if (std::cmp_less(balance, kParams.trains.min_trains)) continue;
    std::pair best{-incidence_.log_prior(link) - kParams.trains.log_odds_to_screen, Place{kNone}};
    for (const Place place : {Place{link}, {link, false}, {reverse(link), false}}) {
      const double odds = log_odds(place, likeliest_limit(place));
      if (odds > best.first) best = {odds, place};
    }
    if (best.second.link != kNone) ranked.push_back(best);
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Place>::first);
  std::vector<Place> places;
  places.reserve(ranked.size());
  for (const auto& [odds, place] : ranked) places.push_back(place);
  return places;
}

bool TrainFit::has_queue(Place place) const {
  return !waiting_shares_.empty() &&
         std::max(waiting_shares_[place.link],
                  waiting_shares_[place.both_ways ? reverse(place.link) : place.link]) >= 0.5;
}

void TrainFit::explain(Place place) {
  for_each_leg(place, [&](uint32_t flow, size_t way) { legs_[flow][way] = 0; });
}

}  // namespace graylink::inference
