#include "core/inference/delay_model.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "core/evidence/parameters.hpp"
#include "core/inference/densities.hpp"
#include "core/util/random.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr size_t kMaxSampled = 2048;

constexpr double kCostOfQuiet = 1.5;  // at least, to a fault on its path
constexpr float kFewSamples = 12;
constexpr double kResolutionUs = 1e-3;

constexpr std::array kShapes{Shape{}, Shape{.size_dependence = 0.6, .log_prior = -3},
                             Shape{.size_dependence = 1, .log_prior = -1.5}};

// An outlier is slower than its path by an amount of any order of magnitude, and is rarely faster.
double any_delay(double residual, double scale) {
  return 0.1 / (std::abs(residual) + 4 * scale) * (residual > 0 ? 1 : kParams.delay.fast_outliers);
}

// Flows are peers if a healthy fabric would give them the same round trip, and as surely.
uint64_t peer_key(const Flow& flow, size_t size, bool software_clock, bool untraced) {
  const uint32_t quarter_octave =
      std::bit_cast<uint32_t>(static_cast<float>(flow.bytes[size])) >> 21;
  uint64_t key = flow.forward.size() + flow.back.size();
  key = key << 11 | quarter_octave;
  key = key << 8 | flow.work_class;
  key = key << 9 | static_cast<uint32_t>(flow.tclass + 1);
  for (const bool flag : {flow.is_probe(), software_clock, untraced})
    key = key << 1 | (flag ? 1 : 0);
  return key;
}

double outlier_share_of(double odd, size_t trials) {
  return std::clamp((odd + 1) / (static_cast<double>(trials) + 1 / kParams.delay.usual_outliers),
                    kParams.delay.min_outliers, kParams.delay.max_outliers);
}

}  // namespace

DelayModel::DelayModel(const Window& window, Measure measure, CableDelays cables)
    : Model(window.table().flows.size()), measure_(measure) {
  group(window, cables);
  weigh_samples(window);
}

float DelayModel::time_of(const Tally& tally) const {
  return measure_ == Measure::low ? tally.low_us : tally.waiting_us();
}

void DelayModel::group(const Window& window, CableDelays cables) {
  const FlowTable& table = window.table();
  const float least_timed = measure_ == Measure::low ? 1 : kParams.delay.min_samples_for_queue;
  const auto is_wide = [&](GroupId group) { return !table.router->groups().is_link(group); };
  absl::flat_hash_map<uint64_t, uint32_t> ids;
  trials_.reserve(table.flows.size());
  terms_.reserve(table.flows.size());
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const bool untraced =
        std::ranges::any_of(flow.forward, is_wide) || std::ranges::any_of(flow.back, is_wide);
    BySize<Term> terms;
    for (const size_t size : {kSmall, kLarge}) {
      const Tally& tally = window[id][size];
      if (!flow.round_trip || tally.timed < least_timed) continue;
      const auto [entry, is_new] =
          ids.try_emplace(peer_key(flow, size, tally.software_clock, untraced), peers_.size());
      if (is_new) peers_.push_back({.size = size, .noise = &tally.noise()});
      Peers& peers = peers_[entry->second];
      // Reservoir sampling, with choices that depend only on the position.
      const size_t slot =
          ++peers.members <= kMaxSampled ? peers.sample.size() : mix(peers.members) % peers.members;
      if (peers.members <= kMaxSampled) peers.sample.emplace_back();
      if (slot < kMaxSampled) peers.sample[slot] = static_cast<uint32_t>(trials_.size());
      const float added = id < cables.size() ? cables[id][size] : 0;
      terms[size] = {entry->second, time_of(tally) - added, added};
    }
    if (terms[kSmall].peers == kNone && terms[kLarge].peers == kNone) continue;
    add_trial({.flow = id});
    terms_.push_back(terms);
  }
}

double DelayModel::find_what_is_usual(const Window& window) {
  const std::vector<Flow>& flows = window.table().flows;
  double largest = 0;
  size_t most_members = 0;
  const auto are_packets = [&](const Peers& peers) {
    return peers.members >= kParams.delay.min_peers &&
           !flows[trials_[peers.sample[0]].flow].is_job();
  };
  const bool has_packets = std::ranges::any_of(peers_, are_packets);
  for (Peers& peers : peers_) {
    if (peers.members < kParams.delay.min_peers) continue;
    const auto usual = [&](float Tally::* field, double share = 0.5) {
      std::vector<double> values;
      values.reserve(peers.sample.size());
      for (const uint32_t trial : peers.sample)
        values.push_back(window[trials_[trial].flow][peers.size].*field);
      const auto chosen =
          values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size()));
      std::ranges::nth_element(values, chosen);
      return *chosen;
    };
    peers.round_trip = usual(&Tally::low_us);
    peers.usual_spread = usual(&Tally::spread_us);
    peers.usual_timed = usual(&Tally::timed);
    peers.usual_responder = usual(&Tally::responder_us);
    peers.usual_prober = usual(&Tally::prober_us);
    peers.sets_scale = !has_packets || are_packets(peers);
    if (!peers.sets_scale) continue;
    largest = std::max<double>(largest, flows[trials_[peers.sample[0]].flow].bytes[peers.size]);
    if (peers.members <= most_members) continue;
    most_members = peers.members;
    typical_ = peers.round_trip;
    calm_spread_ = usual(&Tally::spread_us, peers.noise->calm_quantile);
  }
  return largest;
}

void DelayModel::weigh_samples(const Window& window) {
  const std::vector<Flow>& flows = window.table().flows;
  const double largest = find_what_is_usual(window);
  for (size_t id = 0; id < trials_.size(); ++id) {
    Trial& trial = trials_[id];
    for (const size_t size : {kSmall, kLarge}) {
      Term& term = terms_[id][size];
      if (term.peers == kNone || peers_[term.peers].members < kParams.delay.min_peers) continue;
      const Peers& peers = peers_[term.peers];
      const Tally& tally = window[trial.flow][size];
      const uint32_t bytes = flows[trial.flow].bytes[size];
      const double spread = std::max({measure_ == Measure::low ? 0.0 : 1.5 * term.time,
                                      double{tally.spread_us}, peers.usual_spread});
      // A host that is slow where it can be timed may be as slow where it cannot.
      const double slow_host = std::max({0.0, tally.responder_us - 2 * peers.usual_responder,
                                         tally.prober_us - 2 * peers.usual_prober});
      if (measure_ == Measure::low && tally.timed < peers.usual_timed) {
        term.time -= static_cast<float>(peers.noise->few_samples_bias * peers.usual_spread *
                                        (1 / tally.timed - 1 / peers.usual_timed));
      }
      const double own_traffic =
          flows[trial.flow].is_job() ? kParams.delay.job_spread_share * spread : 0;
      term.variance = static_cast<float>(spread * spread / tally.timed + 4 * slow_host * slow_host +
                                         own_traffic * own_traffic);
      if (measure_ == Measure::low && tally.timed < kFewSamples)
        term.all_queued = std::pow(kParams.delay.queued_share, tally.timed);
      trial.weight[size] = 1;
      trial.size_weight[size] = bytes == 0
                                    ? 1
                                    : static_cast<float>(std::min(
                                          1.0, (bytes + kHeaderBytes) / (largest + kHeaderBytes)));
    }
  }
}

double DelayModel::variance(size_t trial, size_t size, double effect) const {
  const Term& term = terms_[trial][size];
  const double scale = peers_[term.peers].scale;
  const double jitter =
      (measure_ == Measure::low ? kParams.delay.fault_jitter : kParams.delay.queue_jitter) * effect;
  return scale * scale + term.variance + jitter * jitter;
}

double DelayModel::fit(size_t trial, const Effect& effect) const {
  const Trial& t = trials_[trial];
  if (t.weight[kSmall] == 0 || t.weight[kLarge] == 0) {
    const size_t size = t.weight[kSmall] > 0 ? kSmall : kLarge;
    return student(t.excess[size] - effect[size], variance(trial, size, effect[size]));
  }
  const BySize<double> variances{variance(trial, kSmall, effect[kSmall]),
                                 variance(trial, kLarge, effect[kLarge])};
  const double shared = std::sqrt((variances[kSmall] - terms_[trial][kSmall].variance) *
                                  (variances[kLarge] - terms_[trial][kLarge].variance));
  return student({t.excess[kSmall] - effect[kSmall], t.excess[kLarge] - effect[kLarge]}, variances,
                 shared * peers_[terms_[trial][kSmall].peers].noise->size_correlation);
}

// An outlier is odd at both sizes alike, or at one. A flow with few round trips is also one
// whenever all of them happened to queue.
double DelayModel::outlier_term(size_t trial, const Effect& effect) const {
  const Trial& t = trials_[trial];
  BySize<double> residual{};
  BySize<double> odd{};
  for (const size_t size : {kSmall, kLarge}) {
    if (t.weight[size] == 0) continue;
    residual[size] = t.excess[size] - effect[size];
    odd[size] = any_delay(residual[size], peers_[terms_[trial][size].peers].scale);
  }
  const BySize<double> queued{terms_[trial][kSmall].all_queued * odd[kSmall],
                              terms_[trial][kLarge].all_queued * odd[kLarge]};
  if (t.weight[kSmall] == 0 || t.weight[kLarge] == 0)
    return outlier_share_ * (odd[kSmall] + odd[kLarge]) + queued[kSmall] + queued[kLarge];
  const double small = variance(trial, kSmall, effect[kSmall]);
  const double large = variance(trial, kLarge, effect[kLarge]);
  const double alike = student(residual[kLarge] - residual[kSmall],
                               variance(trial, kSmall, residual[kSmall]) + large);
  const BySize<double> usual{student(residual[kSmall], small), student(residual[kLarge], large)};
  return outlier_share_ * (odd[kLarge] * (0.5 * alike + 0.25 * usual[kSmall] + 0.15 * odd[kSmall]) +
                           0.1 * odd[kSmall] * usual[kLarge]) +
         queued[kSmall] * usual[kLarge] + queued[kLarge] * (usual[kSmall] + queued[kSmall]);
}

double DelayModel::log_likelihood(size_t trial, const Effect& effect) const {
  const BySize<float>& weight = trials_[trial].weight;
  return weight[kSmall] + weight[kLarge] == 0
             ? 0
             : std::log(fit(trial, effect) + outlier_term(trial, effect));
}

bool DelayModel::is_outlier(size_t trial, const Effect& effect) const {
  const BySize<float>& excess = trials_[trial].excess;
  const bool may_have_queued = std::ranges::any_of(terms_[trial], [&](const Term& term) {
    return term.all_queued > kParams.delay.usual_outliers;
  });
  return trials_[trial].surprise > 0 && !may_have_queued &&
         std::max(excess[kSmall] - effect[kSmall], excess[kLarge] - effect[kLarge]) > floor_ &&
         outlier_term(trial, effect) > fit(trial, effect);
}

double DelayModel::healthy_us(size_t trial, size_t size) const {
  const Term& term = terms_[trial][size];
  return peers_[term.peers].normal + term.cables;
}

double DelayModel::vote(size_t trial, size_t size, const Tally& part, double effect) const {
  if (part.timed == 0) return 0;
  return time_of(part) - healthy_us(trial, size) > effect / 2 ? 1 : -1;
}

Signal DelayModel::signal(size_t trial, const Effect& effect) const {
  const Trial& t = trials_[trial];
  Signal left{.weight = t.weight[kSmall] + t.weight[kLarge]};
  for (const size_t size : {kSmall, kLarge}) {
    const double residual = t.weight[size] * (t.excess[size] - effect[size]);
    left.excess += static_cast<float>(std::clamp(residual, -8 * floor_, 8 * floor_));
    if (residual > floor_ / 2) left.surprise = t.surprise;
  }
  (left.surprise > 0 ? left.surprising : left.unsurprising) = t.weight[kLarge];
  return left;
}

double DelayModel::gain_bound(const Signal& sum) const {
  return sum.excess > 0.25 * floor_ * sum.weight ? sum.surprise - kCostOfQuiet * sum.unsurprising
                                                 : 0;
}

std::span<const Shape> DelayModel::shapes() const {
  return std::span(kShapes).first(measure_ == Measure::low ? kShapes.size() : 1);
}

// Log-uniform over about four orders of magnitude.
double DelayModel::log_density(double /*magnitude*/) const {
  return -2.2;
}

std::optional<double> DelayModel::typical_us() const {
  return floor_ > 0 ? std::optional(typical_) : std::nullopt;
}

std::vector<double> DelayModel::sorted_times(const Peers& peers) const {
  std::vector<double> times;
  times.reserve(peers.sample.size());
  for (const uint32_t trial : peers.sample) times.push_back(terms_[trial][peers.size].time);
  std::ranges::sort(times);
  return times;
}

DelayModel::Peers DelayModel::centred(Peers peers, std::vector<double> times) const {
  const Spread spread = spread_of(std::move(times));
  const double reference = measure_ == Measure::low ? spread.centre : peers.round_trip;
  peers.normal = spread.centre;
  peers.scale =
      std::max({spread.scale, kParams.delay.min_scale_ratio * std::abs(reference), kResolutionUs});
  return peers;
}

// Grown from the fastest fifth, or from those of them below a wide gap, for as long as it takes in
// more.
DelayModel::Peers DelayModel::fastest_cluster(const Peers& peers) const {
  const std::vector<double> times = sorted_times(peers);
  Peers cluster = peers;
  auto end =
      times.begin() + static_cast<ptrdiff_t>(std::min(
                          times.size(), std::max(kParams.delay.min_peers, times.size() / 5)));
  const auto is_gap = [](double below, double above) {
    return above > (1 + kParams.delay.cluster_gap_ratio) * below + 2 * kParams.delay.min_fault_us;
  };
  const auto few = std::min(end, times.begin() + static_cast<ptrdiff_t>(std::min(
                                                     times.size(), kParams.delay.min_peers - 1)));
  if (const auto gap = std::adjacent_find(few, end, is_gap); gap != end) end = gap + 1;
  for (auto before = times.begin(); end > before;) {
    cluster = centred(std::move(cluster), {times.begin(), end});
    before =
        std::exchange(end, std::ranges::upper_bound(times, cluster.normal + 2.5 * cluster.scale));
  }
  return cluster;
}

void DelayModel::start(Start start) {
  for (Peers& peers : peers_) {
    peers = start == Start::most_are_healthy ? centred(peers, sorted_times(peers))
                                             : fastest_cluster(peers);
  }
  outlier_share_ = outlier_share_of(0, trials_.size());
  refresh();
}

std::function<void()> DelayModel::checkpoint() {
  return [this, peers = peers_, share = outlier_share_] {
    peers_ = peers;
    outlier_share_ = share;
    refresh();
  };
}

bool DelayModel::needs_both_starts() const {
  return std::ranges::any_of(peers_, [&](const Peers& peers) {
    if (peers.members < kParams.delay.min_peers) return false;
    const Peers fastest = fastest_cluster(peers);
    const Peers all = centred(peers, sorted_times(peers));
    return all.normal - fastest.normal > floor_of(fastest) / 2 ||
           floor_of(all) > 1.5 * floor_of(fastest);
  });
}

Model::Change DelayModel::calibrate(const Effects& effects) {
  const auto effect_on = [&](uint32_t trial) {
    const auto known = effects.find(trial);
    return known == effects.end() ? Effect{} : known->second;
  };
  std::vector<Peers> refitted;
  bool changed = false;
  for (const Peers& peers : peers_) {
    std::vector<double> healthy;
    std::vector<double> left_over;
    for (const uint32_t trial : peers.sample) {
      const Effect effect = effect_on(trial);
      (effect[kLarge] == 0 ? healthy : left_over)
          .push_back(terms_[trial][peers.size].time - effect[peers.size]);
    }
    // With too few flows clear of the faults, what the faults leave over has to serve.
    if (healthy.size() < kParams.delay.min_peers)
      healthy.insert(healthy.end(), left_over.begin(), left_over.end());
    const Peers& now = refitted.emplace_back(centred(peers, std::move(healthy)));
    changed = changed || std::abs(now.normal - peers.normal) > now.scale / 3 ||
              std::abs(std::log(now.scale / peers.scale)) > 0.25;
  }
  double odd = 0;
  for (uint32_t trial = 0; trial < trials_.size(); ++trial) {
    if (trials_[trial].surprise > 0 && is_outlier(trial, effect_on(trial))) ++odd;
  }
  const double share = outlier_share_of(odd, trials_.size());
  if (!changed && std::abs(std::log(share / outlier_share_)) < 1) return Change::none;
  outlier_share_ = share;
  if (!changed) return Change::slight;
  peers_ = std::move(refitted);
  refresh();
  return Change::large;
}

double DelayModel::floor_of(const Peers& peers) const {
  const double normal = std::abs(peers.normal);
  if (measure_ == Measure::waiting) {
    return std::max({kParams.delay.min_queue_us, kParams.delay.queue_over_usual * normal,
                     peers.noise->min_queue_ratio * peers.round_trip});
  }
  return std::max({kParams.delay.min_fault_us, kParams.delay.fault_over_scale * peers.scale,
                   peers.noise->min_fault_ratio * (normal - peers.noise->min_fault_from_us)});
}

void DelayModel::refresh() {
  std::vector<std::pair<double, size_t>> floors;
  size_t members = 0;
  for (const Peers& peers : peers_) {
    if (peers.members < kParams.delay.min_peers || !peers.sets_scale) continue;
    floors.emplace_back(floor_of(peers), peers.members);
    members += peers.members;
  }
  std::ranges::sort(floors);
  for (size_t below = 0; const auto& [least, count] : floors) {  // the median over the trials
    floor_ = least;
    below += count;
    if (2 * below >= members) break;
  }

  for (size_t id = 0; id < trials_.size(); ++id) {
    Trial& trial = trials_[id];
    for (const size_t size : {kSmall, kLarge}) {
      const Term& term = terms_[id][size];
      if (trial.weight[size] > 0)
        trial.excess[size] = term.time - static_cast<float>(peers_[term.peers].normal);
    }
    trial.surprise = 0;
    if (std::max(trial.excess[kSmall], trial.excess[kLarge]) <= floor_ / 2) continue;
    const Effect own{std::max(0.0F, trial.excess[kSmall]), std::max(0.0F, trial.excess[kLarge])};
    trial.surprise =
        static_cast<float>(std::max(0.01, log_likelihood(id, own) - log_likelihood(id, {})));
  }
}

}  // namespace graylink::inference
