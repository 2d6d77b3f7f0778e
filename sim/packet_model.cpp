#include "sim/packet_model.hpp"

#include <algorithm>
#include <numbers>

#include "core/util/statistics.hpp"

namespace graylink::sim {
namespace {

constexpr double kMaxBiasUs = 0.03;
constexpr double kOtherModelBiasUs = 0.15;
constexpr double kQueueEmpty = 0.15;  // of the time that it stands, as rate control overshoots
constexpr double kSoftwareSpacingUs = 0.3;  // that a host takes to poll for a packet
constexpr double kStalledShare = 0.7;       // of the packets that reach a stalled host

// A later reply shows in which direction a probe was lost. Above this loss, too few replies arrive.
constexpr double kSilent = 0.99;

double to_nanosecond(double us) {
  return static_cast<double>(static_cast<int64_t>(us * 1000)) / 1000;
}

}  // namespace

PacketModel::PacketModel(const Fabric& fabric, const Forwarding& forwarding,
                         std::span<const Fault> faults, const Scenario& scenario, const Job* job)
    : fabric_(fabric),
      forwarding_(forwarding),
      faults_(faults),
      job_(job),
      cut_through_(scenario.fabric.cut_through),
      stamp_noise_us_(scenario.stamp_noise_us),
      sprayed_(scenario.paths == Paths::sprayed || scenario.paths == Paths::adaptive),
      software_clock_(scenario.software_clock),
      seed_(scenario.seed),
      rng_(scenario.seed, Stream::wire),
      train_rng_(scenario.seed, Stream::trains),
      nic_timings_(fabric.topology.nodes().size()),
      expected_losses_(faults.size()) {
  for (const Host& host : fabric.hosts) {
    const double pace = std::exp(0.15 * rng_.normal());
    const bool is_other_model = scenario.mixed_nics && hash_of({seed_, host.nics[0], 5}) % 3 == 0;
    for (const NodeId nic : host.nics) {
      const double bias_us = kMaxBiasUs * fraction_of(hash_of({seed_, nic, 6})) +
                             (is_other_model ? kOtherModelBiasUs : 0);
      nic_timings_[nic] = {rng_.uniform(0.3, 0.4), bias_us, 9 * pace, 6 * pace};
    }
  }
  for (uint32_t index = 0; index < faults.size(); ++index) {
    const Fault& fault = faults[index];
    for (const Effect& effect : fault.effects) {
      for (const LinkId link : effect.links) on_link_[link].push_back({index, &effect});
      if (const auto nic = effect.loopback) on_loopback_[*nic].push_back({index, &effect});
    }
    if (fault.where != Suspect::Kind::host) continue;
    for (const NodeId nic : fabric.hosts[fault.id].nics) nic_timings_[nic].fault = &fault;
  }
}

void PacketModel::add(const Flow& flow) {
  FlowPath path{.src = flow.out.src,
                .dst = flow.out.dst,
                .round_trip = flow.back.has_value(),
                .jitter_us = stamp_noise_us_};
  path.base_us.fill(nic_timings_[path.src].stamp_us + nic_timings_[path.dst].stamp_us);
  path.base_us[1] += nic_timings_[path.src].bias_us + nic_timings_[path.dst].bias_us;
  add_leg(flow.out, false, path);
  path.links_out = path.links.size();
  if (flow.back) add_leg(*flow.back, true, path);
  paths_.push_back(std::move(path));
}

void PacketModel::add_leg(const Leg& leg, bool on_return, FlowPath& path) const {
  const auto meet = [&](const auto& sources, uint32_t key, double share) {
    const auto found = sources.find(key);
    if (found == sources.end()) return;
    for (const Source& source : found->second) {
      if (fraction_of(hash_of({leg.hash, source.fault, 0})) >= source.effect->tuples) continue;
      const auto same = std::ranges::find_if(path.hits, [&](const Hit& hit) {
        return hit.source.effect == source.effect && hit.on_return == on_return;
      });
      if (same == path.hits.end()) {
        path.hits.push_back({source, on_return, share});
      } else {
        same->share = std::min(1.0, same->share + share);
      }
    }
  };
  BySize slowest_us{};  // switches that cut through send a packet as it arrives
  const auto cross = [&](LinkId link, double share) {
    const Line& line = fabric_.lines[link];
    for (const size_t i : {0, 1}) {
      const double sending_us = serialisation_us(kSizes.at(i), line.gbps);
      const double hidden_us = cut_through_ ? std::min(slowest_us.at(i), sending_us) : 0;
      path.base_us.at(i) += share * (line.fixed_us + sending_us - hidden_us);
      slowest_us.at(i) = std::max(slowest_us.at(i), sending_us);
    }
    path.spacing_us.at(on_return ? 1 : 0) = slowest_us[1];
    path.loss.at(on_return ? 1 : 0) += share * line.loss;
    path.busy += share * line.busy;
    path.wait_us += share * line.busy * line.wait_us;
    meet(on_link_, link, share);
  };

  if (leg.src == leg.dst) meet(on_loopback_, leg.src, 1);
  if (job_ != nullptr) path.links.insert(path.links.end(), leg.taken.begin(), leg.taken.end());
  if (!sprayed_) {
    for (const LinkId link : leg.taken) cross(link, 1);
    return;
  }
  for (const auto& [link, share] : forwarding_.spread(leg.src, leg.dst)) cross(link, share);
  path.jitter_us = in_quadrature(path.jitter_us, spray_jitter_us(leg));
}

// A flow's paths differ in length, which sprayed packets see as jitter.
double PacketModel::spray_jitter_us(const Leg& leg) const {
  const auto length_us = [&](uint64_t salt) {
    double us = 0;
    for (const LinkId link : forwarding_.route(leg.src, leg.dst, leg.hash + salt)) {
      us += fabric_.lines[link].fixed_us;
    }
    return us;
  };
  return in_quadrature(length_us(0) - length_us(1), length_us(2) - length_us(3)) / 2;
}

double PacketModel::uptime(NodeId nic, Span time) const {
  const Fault* fault = nic_timings_[nic].fault;
  return fault == nullptr || fault->kind == FaultKind::stalled_cpu ? 1 : 1 - fault->activity(time);
}

void PacketModel::send(size_t flow, size_t size, uint64_t sent, Span time, Observation& out) {
  const FlowPath& path = paths_[flow];
  out.sent = sent;
  lose(path, size, time, out);
  if (!path.round_trip) return;
  stamp(path, size, time, out);
  out.train_us.clear();
  out.return_train_us.clear();
  if (size == 1 && !sprayed_ && path.src != path.dst) send_trains(path, time, out);
}

// Half of the probes are large, and a train that is sprayed comes out of order.
void PacketModel::send_trains(const FlowPath& path, Span time, Observation& out) {
  const double whole =
      std::pow(1 - static_cast<double>(out.lost) / static_cast<double>(out.sent), 16);
  const double due = 2 * static_cast<double>(out.sent) / kProbesPerTrain * whole;
  for (auto left = std::min(static_cast<uint64_t>(due + train_rng_.uniform()), kMaxSamples);
       left > 0; --left) {
    out.train_us.push_back(spacing_us(path, false, time));
    out.return_train_us.push_back(spacing_us(path, true, time));
  }
}

// Other packets fall in between those of a train, and a queue that drains closes them up again.
double PacketModel::spacing_us(const FlowPath& path, bool on_return, Span time) {
  Rng& rng = train_rng_;
  const double least_us = path.spacing_us.at(on_return ? 1 : 0);
  const double at = rng.uniform(time.begin, time.end);
  double us = least_us;
  double stretch = job_ == nullptr && rng.chance(path.busy / (2 + path.busy)) ? rng.uniform() : 0;
  for (const Hit& hit : path.hits) {
    if (hit.on_return != on_return || faults_[hit.source.fault].activity({at, at + 1e-6}) == 0)
      continue;
    us = std::max(us, hit.source.effect->spacing_us);
    if (rng.chance(hit.source.effect->queued)) stretch += rng.uniform(0.5, 1);
  }
  const double moment = rng.uniform();
  const std::span links(path.links);
  for (const LinkId link :
       on_return ? links.subspan(path.links_out) : links.first(path.links_out)) {
    if (moment >= job_->load(link).busy) continue;
    const bool drains = moment < job_->load(link).standing && rng.chance(kQueueEmpty);
    stretch += drains ? -rng.uniform() : rng.uniform(0.5, 1);
  }
  // The receiver takes the median over eight stretches of eight packets.
  const double noise_us = software_clock_ ? kSoftwareSpacingUs * rng.exponential(1)
                                          : stamp_noise_us_ / 13 * rng.normal();
  return to_nanosecond(std::max(std::max(us + stretch * least_us, least_us) + noise_us, 0.002));
}

void PacketModel::lose(const FlowPath& path, size_t size, Span time, Observation& out) {
  std::array<double, 2> kept{1 - path.loss[0], 1 - path.loss[1]};
  for (const Hit& hit : path.hits) {
    const double loss =
        hit.share * hit.source.effect->loss.at(size) * faults_[hit.source.fault].activity(time);
    // A packet that an earlier fault has dropped cannot be lost again.
    expected_losses_[hit.source.fault] += static_cast<double>(out.sent) * kept[0] * kept[1] * loss;
    kept.at(hit.on_return ? 1 : 0) *= 1 - loss;
  }
  if (!path.round_trip) {
    out.lost = rng_.binomial(out.sent, 1 - kept[0]);
    return;
  }
  const bool local = fabric_.host_of[path.src] == fabric_.host_of[path.dst];
  const uint64_t unanswered = local ? 0 : rng_.binomial(out.sent, 1 - uptime(path.dst, time));
  const uint64_t forward = rng_.binomial(out.sent - unanswered, 1 - kept[0]);
  const uint64_t back = rng_.binomial(out.sent - unanswered - forward, 1 - kept[1]);
  out.lost = unanswered + forward + back;
  // A reply to a small probe also acknowledges the large probes that arrived.
  const bool only_large = size == 1 && std::ranges::all_of(path.hits, [](const Hit& hit) {
                            return hit.source.effect->loss[0] < kSilent;
                          });
  const bool told = kept[0] * kept[1] > 1 - kSilent || only_large;
  out.lost_forward = told ? forward : 0;
  out.lost_return = told ? back : 0;
}

// All links fill at the start of a step, so one moment decides for the whole path.
double PacketModel::wait_behind_job(const FlowPath& path) {
  const double moment = rng_.uniform();
  double us = 0;
  for (const LinkId link : path.links) {
    const Job::Load& load = job_->load(link);
    if (moment < load.standing) {
      if (!rng_.chance(kQueueEmpty)) us += load.queue_us * rng_.uniform(0, 2);
    } else if (moment < load.busy) {
      us += serialisation_us(kSizes[1], fabric_.lines[link].gbps) * tail();
    }
  }
  return us;
}

// A Lomax variate of shape 2: its mean is 1, and its variance is infinite.
double PacketModel::tail() {
  return 1 / std::sqrt(1 - rng_.uniform()) - 1;
}

// Nearly normal and much cheaper: the sum of four uniform variates, with variance 1.
double PacketModel::bell() {
  const uint64_t bits = rng_.bits();
  const uint64_t sum =
      (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48);
  return (static_cast<double>(sum) / 65536 - 2) * std::numbers::sqrt3;
}

double PacketModel::stall_us(const NicTiming& timing, Span time) {
  const Fault* fault = timing.fault;
  const bool stalled = fault != nullptr && fault->kind == FaultKind::stalled_cpu &&
                       rng_.chance(kStalledShare * fault->activity(time));
  return stalled ? rng_.uniform(0, 2 * fault->size) : 0;
}

void PacketModel::stamp(const FlowPath& path, size_t size, Span time, Observation& out) {
  out.rtt_us.clear();
  out.responder_us.clear();
  out.prober_us.clear();
  // The whole fabric is busier in some seconds than in others.
  const double load = 0.4 + 1.2 * fraction_of(hash_of({seed_, static_cast<uint64_t>(time.begin)}));
  const double queued = path.busy * load / (1 + path.busy * load);
  const double wait_us = path.busy > 0 ? path.wait_us / path.busy : 0;
  const NicTiming& prober = nic_timings_[path.src];
  const NicTiming& responder = nic_timings_[path.dst];

  for (uint64_t left = std::min(out.sent - out.lost, kMaxSamples); left > 0; --left) {
    double rtt = path.base_us.at(size) + path.jitter_us * bell();
    while (job_ == nullptr && rng_.chance(queued)) rtt += wait_us * tail();
    if (job_ != nullptr) rtt += wait_behind_job(path);
    const double moment = path.hits.empty() ? 0 : rng_.uniform(time.begin, time.end);
    const Span instant{moment, moment + 1e-6};
    for (const Hit& hit : path.hits) {
      if (!rng_.chance(hit.share * faults_[hit.source.fault].activity(instant))) continue;
      const Effect& effect = *hit.source.effect;
      rtt += effect.delay_us.at(size);
      const bool is_in_load =
          job_ != nullptr && faults_[hit.source.fault].kind == FaultKind::reduced_rate;
      if (!is_in_load && rng_.chance(effect.queued)) {
        rtt += rng_.exponential(effect.queue_us / 2) + rng_.exponential(effect.queue_us / 2);
      }
    }
    const double noticed = prober.wake_us * (0.7 + 0.3 * tail()) + stall_us(prober, time);
    const double answered = responder.respond_us * (0.7 + 0.3 * tail()) + stall_us(responder, time);
    if (software_clock_) {  // neither host's stamps cover its own waking up
      rtt += prober.wake_us * (0.7 + 0.3 * tail()) + stall_us(prober, time);
      rtt += responder.wake_us * (0.7 + 0.3 * tail()) + stall_us(responder, time);
    }
    out.rtt_us.push_back(to_nanosecond(rtt));
    out.responder_us.push_back(to_nanosecond(answered));
    out.prober_us.push_back(to_nanosecond(noticed));
  }
  const auto clock = software_clock_ ? Observation::Clock::software : Observation::Clock::hardware;
  out.clock = out.rtt_us.empty() ? Observation::Clock::unstated : clock;
}

}  // namespace graylink::sim
