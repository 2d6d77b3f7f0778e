#include "sim/placement.hpp"

#include <algorithm>
#include <utility>

#include "core/util/error.hpp"

namespace graylink::sim {
namespace {

using Where = Suspect::Kind;

double part_way(double seconds, Rng& rng) {
  return seconds * rng.uniform(0.2, 0.7);
}

class Placer {
 public:
  Placer(const Fabric& fabric, double seconds, uint64_t seed)
      : fabric_(fabric),
        seconds_(seconds),
        rng_(seed, Stream::faults),
        taken_(fabric.lines.size() / 2) {}

  Fault place(const FaultRequest& request) {
    Fault fault{.kind = request.kind,
                .where = where_of(request.kind),
                .size = request.size.value_or(draw_size(request.kind, rng_)),
                .end_s = request.end_s};
    find_room(fault, request.spares_nics || request.kind == FaultKind::ecmp_collision);
    const double begin =
        request.begin_s.value_or(cause_of(fault.kind) ? 0 : part_way(seconds_, rng_));
    if (begin >= seconds_) {
      throw Error("a {} fault would start after the run; give an earlier start or a longer run",
                  name_of(fault.kind));
    }
    fault.episodes =
        episodes(request.kind, {begin, std::min(request.end_s.value_or(seconds_), seconds_)});
    if (fault.where == Where::link) {
      fault.both_ways = fault.kind == FaultKind::flap || fault.kind == FaultKind::reduced_rate;
      fault.effects.push_back(on_link(fault, fault.id));
      if (fault.both_ways) fault.effects.push_back(on_link(fault, reverse(fault.id)));
    } else if (fault.kind == FaultKind::pause_storm) {
      fault.effects = pause_tree(fault);
    } else if (fault.where != Where::host) {
      fault.effects = on_device(fault);
    }
    return fault;
  }

 private:
  std::vector<LinkId> links_into(NodeId node) const {
    std::vector<LinkId> links;
    for (const LinkId link : fabric_.topology.links_from(node)) {
      if (fabric_.lines[link].plugged) links.push_back(reverse(link));
    }
    return links;
  }

  // Picks a place, and returns a link of each cable that belongs to it.
  std::vector<LinkId> pick(Fault& fault, bool spares_nics) {
    if (fault.where == Where::host) {
      fault.id = static_cast<uint32_t>(rng_.below(fabric_.hosts.size()));
      std::vector<LinkId> links = fabric_.hosts[fault.id].nics;
      for (LinkId& link : links) link = fabric_.uplink(link);
      return links;
    }
    if (fault.where != Where::link) {
      fault.id = rng_.pick(fault.where == Where::nic ? fabric_.nics : fabric_.switches);
      return links_into(fault.id);
    }
    fault.id = fault.kind == FaultKind::incast
                   ? reverse(fabric_.uplink(rng_.pick(fabric_.nics)))
                   : static_cast<LinkId>(rng_.below(fabric_.lines.size()));
    const bool unfit =
        !fabric_.lines[fault.id].plugged || (spares_nics && fabric_.touches_nic(fault.id));
    return unfit ? std::vector<LinkId>{} : std::vector{fault.id};
  }

  void find_room(Fault& fault, bool spares_nics) {
    constexpr int kTries = 10'000;
    for (int i = 0; i < kTries; ++i) {
      const std::vector<LinkId> links = pick(fault, spares_nics);
      if (links.empty() || std::ranges::any_of(links, [&](LinkId l) { return taken_[l / 2]; })) {
        continue;
      }
      for (const LinkId link : links) taken_[link / 2] = true;
      return;
    }
    throw Error("the fabric has no room for another {} fault; give fewer, or a larger fabric",
                name_of(fault.kind));
  }

  std::vector<Span> episodes(FaultKind kind, Span time) {
    switch (kind) {
      case FaultKind::flap:
        return on_and_off(time, rng_.uniform(0.5, 3), rng_.uniform(3, 12));
      case FaultKind::burst:
        return on_and_off(time, rng_.log_uniform(0.05, 0.5), rng_.uniform(1, 5));
      case FaultKind::incast:
      case FaultKind::ecmp_collision:
      case FaultKind::pause_storm: {
        if (rng_.chance(0.3)) break;
        // A training job communicates during a part of each step.
        const double step = rng_.log_uniform(0.2, 5);
        const double duty = rng_.uniform(0.3, 0.9);
        return on_and_off(time, step * duty, step * (1 - duty));
      }
      case FaultKind::restarted_agent:
        return {{time.begin, std::min(time.end, time.begin + rng_.uniform(1, 6))}};
      default:
        break;
    }
    return {time};
  }

  std::vector<Span> on_and_off(Span time, double on, double off) {
    std::vector<Span> spans;
    for (double at = time.begin; at < time.end;) {
      spans.push_back({at, std::min(time.end, at + on * rng_.uniform(0.6, 1.4))});
      at = spans.back().end + off * rng_.uniform(0.6, 1.4);
    }
    return spans;
  }

  Effect on_link(const Fault& fault, LinkId link) {
    const Line& line = fabric_.lines[link];
    const double size = fault.size;
    Effect effect{.links = {link}};
    switch (fault.kind) {
      case FaultKind::delay:
        effect.delay_us = {size, size};
        break;
      case FaultKind::corruption: {  // bit errors, of which a small packet catches fewer
        const double ratio = serialisation_us(kSizes[0], 1) / serialisation_us(kSizes[1], 1);
        effect.loss = {1 - std::pow(1 - size, ratio), size};
        break;
      }
      case FaultKind::large_loss:
        effect.loss = {0, size};
        break;
      case FaultKind::reduced_rate:
        for (const size_t i : {0, 1}) {
          effect.delay_us.at(i) =
              serialisation_us(kSizes.at(i), std::min<double>(size, line.gbps)) -
              serialisation_us(kSizes.at(i), line.gbps);
        }
        // The job's packets take longer too, so more probes wait behind them, and for longer.
        effect.queued = std::min(0.6, line.busy * std::sqrt(line.gbps / size));
        effect.queue_us = 2 * effect.delay_us[1];
        effect.spacing_us = serialisation_us(kSizes[1], size);
        break;
      case FaultKind::shaper:  // its bucket holds a whole train, so only the job's queue shows
        break;
      case FaultKind::flap:
        effect.loss = {1, 1};
        break;
      case FaultKind::black_hole:
        effect.loss = {1, 1};
        effect.tuples = size;
        break;
      case FaultKind::incast:
      case FaultKind::ecmp_collision:
        effect.queued = rng_.uniform(0.7, 0.98);
        effect.queue_us = size;
        // Without PFC, a full queue drops.
        if (rng_.chance(0.25)) effect.loss.fill(rng_.log_uniform(1e-4, 5e-3));
        break;
      default:
        effect.loss = {size, size};
    }
    return effect;
  }

  std::vector<Effect> on_device(const Fault& fault) {
    if (fault.kind == FaultKind::slow_pcie) {
      const LinkId uplink = fabric_.uplink(fault.id);
      return {{.links = {uplink, reverse(uplink)},
               .spacing_us = serialisation_us(kSizes[1], fabric_.lines[uplink].gbps / 2)}};
    }
    Effect inward{.links = links_into(fault.id)};
    (unit_of(fault.kind) == Unit::microseconds ? inward.delay_us : inward.loss).fill(fault.size);
    if (fault.where != Where::nic) return {inward};
    inward.loopback = fault.id;
    if (rng_.chance(0.5)) return {inward};
    Effect outward = inward;
    outward.links = {fabric_.uplink(fault.id)};
    return {inward, outward};
  }

  // The NIC pauses its leaf, which pauses some of its neighbours, which pause some of theirs.
  std::vector<Effect> pause_tree(const Fault& fault) {
    std::vector<Effect> tiers{
        {.links = links_into(fault.id), .queued = rng_.uniform(0.6, 0.98), .queue_us = fault.size}};
    for (const double reach : {0.6, 0.15}) {
      Effect next{.queued = tiers.back().queued * rng_.uniform(0.4, 0.8),
                  .queue_us = tiers.back().queue_us * rng_.uniform(0.4, 0.9)};
      for (const LinkId paused : tiers.back().links) {
        for (const LinkId link : links_into(fabric_.from(paused))) {
          if (fabric_.from(link) != fabric_.to(paused) && rng_.chance(reach)) {
            next.links.push_back(link);
          }
        }
      }
      std::ranges::sort(next.links);
      next.links.erase(std::ranges::unique(next.links).begin(), next.links.end());
      tiers.push_back(std::move(next));
    }
    return tiers;
  }

  const Fabric& fabric_;
  double seconds_;
  Rng rng_;
  std::vector<bool> taken_;  // by cable
};

}  // namespace

std::vector<FaultRequest> draw_faults(std::span<const FaultKind> kinds, size_t count,
                                      double seconds, Rng& rng) {
  std::vector<FaultRequest> requests;
  bool has_switch = false;
  while (requests.size() < count) {
    const FaultKind kind = rng.pick(kinds);
    if (where_of(kind) == Where::network_switch && std::exchange(has_switch, true)) continue;
    requests.push_back({kind});
    if (rng.chance(0.5) && seconds > 0) requests.back().begin_s = part_way(seconds, rng);
  }
  return requests;
}

std::vector<Fault> place_faults(const Fabric& fabric, std::span<const FaultRequest> requests,
                                double seconds, uint64_t seed) {
  // Switch faults are placed first, because each needs all of its switch's cables to be free.
  std::vector<FaultRequest> ordered(requests.begin(), requests.end());
  std::ranges::stable_partition(ordered, [](const FaultRequest& request) {
    return where_of(request.kind) == Where::network_switch;
  });
  Placer placer(fabric, seconds, seed);
  std::vector<Fault> faults;
  faults.reserve(ordered.size());
  for (const FaultRequest& request : ordered) faults.push_back(placer.place(request));
  return faults;
}

}  // namespace graylink::sim
