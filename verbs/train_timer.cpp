#include "verbs/train_timer.hpp"

#include <algorithm>

namespace graylink::verbs {

std::optional<std::chrono::nanoseconds> TrainTimer::add(const DatagramPort::Arrival& packet,
                                                        const std::optional<NicClock>& clock) {
  const ProbeMessage& message = packet.message;
  if (message.position >= kTrainPackets) return std::nullopt;
  if (arrived_.none() || message.sequence != sequence_ || arrived_.test(message.position)) {
    sequence_ = message.sequence;
    arrived_.reset();
    first_time_ = packet.time;
    first_ticks_ = packet.ticks;
  }
  // Between NICs, packets pass each other only on different paths. A host's CPUs reorder them too.
  const size_t turn = arrived_.count();
  if (clock && message.position != turn) return std::nullopt;
  arrived_.set(message.position);
  const std::chrono::nanoseconds offset =
      clock ? clock->between(first_ticks_, packet.ticks) : packet.time - first_time_;
  offsets_ns_.at(turn) = static_cast<float>(offset.count());
  if (!arrived_.all()) return std::nullopt;

  // A host that stalls reads most of a train at once.
  int apart = 0;
  for (size_t i = 1; i < kTrainPackets; ++i)
    apart += 2 * kTrainPackets * (offsets_ns_.at(i) - offsets_ns_.at(i - 1)) > offsets_ns_.back();
  if (!clock && apart < kTrainPackets / 3) return std::nullopt;

  // The median over every stretch of half its length, which a few late stamps do not move.
  constexpr size_t kHalf = kTrainPackets / 2;
  std::array<float, kHalf> stretches{};
  for (size_t i = 0; i < kHalf; ++i)
    stretches.at(i) = offsets_ns_.at(i + kHalf) - offsets_ns_.at(i);
  std::ranges::sort(stretches);
  const float spacing = (stretches[kHalf / 2 - 1] + stretches[kHalf / 2]) / 2 / kHalf;
  if (spacing < 1 || spacing > 1e9F) return std::nullopt;  // the clock was reset
  return std::chrono::nanoseconds(std::lround(spacing));
}

}  // namespace graylink::verbs
