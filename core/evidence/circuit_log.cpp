#include "core/evidence/circuit_log.hpp"

#include <algorithm>

#include "core/evidence/clocks.hpp"
#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

using WanPath = CircuitRecord::Path;

CircuitLog::Tcp tcp_of(const CircuitRecord& record, double min_loss, bool with_transit) {
  const auto& p = kParams.circuits;
  CircuitLog::Tcp tcp;
  std::vector<double> losses;
  std::vector<double> queues;
  std::vector<const WanPath*> lossy;
  for (const WanPath& path : record.paths) {
    if (path.segments < p.min_segments || (path.transit && !with_transit)) continue;
    losses.push_back(static_cast<double>(path.resent) /
                     static_cast<double>(path.segments + path.resent));
    queues.push_back(std::max(0.0, path.rtt_us - path.least_rtt_us));
    if (queues.back() > std::max(p.min_queue_us, path.least_rtt_us / 4)) ++tcp.queued;
    if (path.resent >= p.min_resent && losses.back() >= min_loss) lossy.push_back(&path);
  }
  tcp.paths = losses.size();
  tcp.lossy = lossy.size();
  tcp.loss = median(std::move(losses));
  tcp.queue_us = median(std::move(queues));
  const auto differs_in = [&](std::string WanPath::* end) {
    return std::ranges::any_of(lossy, [&](auto* it) { return it->*end != lossy[0]->*end; });
  };
  tcp.loss_is_shared =
      tcp.is_most(tcp.lossy) && differs_in(&WanPath::src) && differs_in(&WanPath::dst);
  return tcp;
}

// It takes less to stay full or lossy than to become so.
CircuitLog::Reading reading_after(const CircuitLog::Reading& before,
                                  const Boxed<CircuitRecord>& record) {
  using enum CircuitLog::State;
  const auto& p = kParams.circuits;
  const CircuitLog::Tcp tcp =
      tcp_of(*record, before.state == lossy ? p.still_lossy : p.lossy, false);
  const bool has_queue = tcp.is_most(tcp.queued);
  if (record->utilisation.value_or(0) >= (before.is_full() ? p.still_full : p.full))
    return {record, full, tcp.paths == 0 ? tcp_of(*record, p.lossy, true) : tcp};
  if (tcp.loss_is_shared && has_queue && record->reverse_utilisation.value_or(0) < p.has_room)
    return {record, overflowing, tcp};
  if (tcp.loss_is_shared && !has_queue && record->utilisation.value_or(1) < p.has_room)
    return {record, lossy, tcp};
  if (tcp.is_most(tcp.lossy)) return {record, unexplained_loss, tcp};
  return {record, tcp.paths == 0 ? unmeasured : clear, tcp};
}

}  // namespace

void CircuitLog::add(const Boxed<CircuitRecord>& record, Tick now) {
  const std::tuple key{record->circuit, record->from, record->to};
  if (entries_.size() == kMaxLinks && !entries_.contains(key)) return;
  Entry& entry = entries_[key];
  entry.latest = reading_after(entry.latest, record);
  if (entry.latest.is_fault()) entry.last_fault = entry.latest;
  entry.current_until = now + ticks_in(2 * std::min(record->interval_s, 3600.0) + 10);
}

}  // namespace graylink
