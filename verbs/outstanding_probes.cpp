#include "verbs/outstanding_probes.hpp"

#include <algorithm>
#include <utility>

namespace graylink::verbs {
namespace {

using std::chrono::nanoseconds;

constexpr uint32_t kShortestRun = 4;

double microseconds(nanoseconds time) {
  return static_cast<double>(time.count()) / 1000;
}

}  // namespace

OutstandingProbes::OutstandingProbes(Observation flow, uint32_t large_size,
                                     std::optional<NicClock> clock)
    : blank_(std::move(flow)), sizes_{kMessageBytes, large_size}, clock_(clock) {
  blank_.kind = Observation::Kind::probe;
  blank_.lost_forward = blank_.lost_return = 0;
  counted_.fill(blank_);
}

void OutstandingProbes::posted(Time time, nanoseconds lateness) {
  pending_.push_back({.sequence = next_sequence_++, .posted = time, .lateness = lateness});
}

OutstandingProbes::Probe* OutstandingProbes::find(uint32_t sequence) {
  const auto probe = std::ranges::find(pending_, sequence, &Probe::sequence);
  return probe == pending_.end() ? nullptr : &*probe;
}

void OutstandingProbes::departed(uint32_t sequence, uint64_t ticks) {
  if (Probe* probe = find(sequence)) probe->departed = ticks;
}

void OutstandingProbes::answered(const ProbeMessage& reply, Time time, uint64_t ticks) {
  for (Probe& probe : pending_) {
    const std::optional<bool> arrived = reply.sack.arrived(probe.sequence);
    if (arrived && !probe.arrived.value_or(false)) probe.arrived = arrived;
  }
  Probe* probe = find(reply.sequence);
  if (probe == nullptr) return;
  if (is_unanswered_since(reply.sequence)) end_run_at(reply.sequence);
  if (reply.type != ProbeMessage::Type::stamped_reply &&
      reply.responder_ns != ProbeMessage::kUntimed) {
    probe->responder_time = nanoseconds(reply.responder_ns);
    probe->responder_has_clock = reply.type == ProbeMessage::Type::follow_up;
  }
  if (reply.type != ProbeMessage::Type::follow_up && !probe->seen) {
    probe->seen = time;
    probe->returned = ticks;
  }
}

void OutstandingProbes::train_returned(nanoseconds out, nanoseconds back) {
  counted_.back().train_us.push_back(microseconds(out));
  counted_.back().return_train_us.push_back(microseconds(back));
}

// Sequence numbers wrap, so they are compared by their distances.
bool OutstandingProbes::is_unanswered_since(uint32_t sequence) const {
  return sequence - unanswered_from_ < next_sequence_ - unanswered_from_;
}

void OutstandingProbes::end_run_at(uint32_t sequence) {
  const uint32_t length = sequence - unanswered_from_;
  for (Probe& probe : pending_) {
    if (length >= kShortestRun && probe.sequence - unanswered_from_ < length) probe.in_run = true;
  }
  unanswered_from_ = sequence + 1;
}

bool OutstandingProbes::is_answered() const {
  return unanswered_from_ != 0 && next_sequence_ - unanswered_from_ < kShortestRun;
}

bool OutstandingProbes::is_timed(const Probe& probe) const {
  return probe.seen && probe.responder_time && (probe.departed || !clock_);
}

void OutstandingProbes::settle(Time now, bool last) {
  std::erase_if(pending_, [&](const Probe& probe) {
    // A missing reply may only mean a slow responder. A later reply rules that out.
    const bool heard_since = probe.seen || probe.arrived;
    const Clock::duration age = now - probe.posted;
    const bool over = is_timed(probe) || age >= (heard_since ? kTimeout : kLongestWait);
    if (over) count(probe);
    return over || (last && age >= kTimeout);
  });
}

void OutstandingProbes::count(const Probe& probe) {
  Observation& out = counted_.at(probe.sequence % 2);
  ++out.sent;
  if (!probe.seen) {
    ++out.lost;
    const bool run_goes_on =
        is_unanswered_since(probe.sequence) && next_sequence_ - unanswered_from_ >= kShortestRun;
    if (probe.in_run || run_goes_on) ++out.lost_in_runs;
    if (probe.arrived) {
      std::optional<uint64_t>& direction = *probe.arrived ? out.lost_return : out.lost_forward;
      direction = direction.value_or(0) + 1;
    }
    return;
  }
  if (!probe.responder_time || (clock_ && !probe.departed)) return;

  const nanoseconds whole = *probe.seen - probe.posted;
  nanoseconds round_trip = whole;
  if (clock_ && probe.departed) {
    round_trip = clock_->between(*probe.departed, probe.returned);
    // The NIC's interval must lie within the software's. Otherwise its clock was reset or stepped.
    if (round_trip < -whole || round_trip > whole + whole / 100) return;
  }
  out.rtt_us.push_back(microseconds(round_trip - *probe.responder_time));
  out.responder_us.push_back(microseconds(*probe.responder_time));
  out.prober_us.push_back(microseconds(probe.lateness));
  out.clock = clock_ && probe.responder_has_clock ? Observation::Clock::hardware
                                                  : Observation::Clock::software;
}

void OutstandingProbes::take(std::vector<Observation>& out) {
  for (size_t i = 0; i < counted_.size(); ++i) {
    if (counted_.at(i).sent == 0) continue;
    out.push_back(std::exchange(counted_.at(i), blank_));
    out.back().size = sizes_.at(i);
  }
}

}  // namespace graylink::verbs
