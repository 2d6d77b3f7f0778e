#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/records/record.hpp"
#include "verbs/clock.hpp"
#include "verbs/probe_message.hpp"

namespace graylink::verbs {

// Follows the probes of one flow from sending to their outcome, and sums them into observations.
//
//   prober     T1 posts, T2 leaves the NIC            T5 reaches the NIC, T6 is seen
//   responder                T3 arrives, T4 the reply leaves
//
// With NIC stamps the network's time is (T5 - T2) - (T4 - T3). Without them T1 and T6 stand in for
// T2 and T5. No difference mixes two clocks. The prober's own time is how late T1 was.
class OutstandingProbes {
 public:
  static constexpr std::chrono::milliseconds kTimeout{1000};
  // An unanswered probe waits this long for a later reply to say whether and which way it was lost.
  static constexpr std::chrono::milliseconds kLongestWait{2500};

  // `flow` holds the fields that every observation repeats.
  OutstandingProbes(Observation flow, uint32_t large_size, std::optional<NicClock> clock);

  // The next probe. Sizes alternate.
  uint32_t next_sequence() const { return next_sequence_; }
  uint32_t next_size() const { return sizes_.at(next_sequence_ % 2); }

  // `lateness` is how long after its scheduled time the probe was posted.
  void posted(Time time, std::chrono::nanoseconds lateness);
  void departed(uint32_t sequence, uint64_t ticks);
  void answered(const ProbeMessage& reply, Time time, uint64_t ticks);

  // Takes the spacing of a train, and of the one that answered it.
  void train_returned(std::chrono::nanoseconds out, std::chrono::nanoseconds back);

  // Counts the probes whose outcome is known. With `last`, those still unresolved after kTimeout
  // are discarded.
  void settle(Time now, bool last);

  // Whether one of its last few probes has had a reply.
  bool is_answered() const;
  bool idle() const { return pending_.empty(); }

  // Moves out what has been counted, one observation for each size.
  void take(std::vector<Observation>& out);

 private:
  struct Probe {
    uint32_t sequence = 0;
    Time posted;
    std::chrono::nanoseconds lateness{};
    std::optional<uint64_t> departed;
    std::optional<Time> seen;
    uint64_t returned = 0;
    std::optional<std::chrono::nanoseconds> responder_time;
    bool responder_has_clock = false;
    std::optional<bool> arrived;
    bool in_run = false;  // of unanswered probes, which a later reply has ended
  };

  Probe* find(uint32_t sequence);
  bool is_timed(const Probe& probe) const;
  void end_run_at(uint32_t sequence);
  bool is_unanswered_since(uint32_t sequence) const;
  void count(const Probe& probe);

  Observation blank_;
  std::array<uint32_t, 2> sizes_;
  std::array<Observation, 2> counted_;
  std::optional<NicClock> clock_;
  uint32_t next_sequence_ = 0;
  uint32_t unanswered_from_ = 0;  // no probe from this one on has had a reply
  std::vector<Probe> pending_;
};

}  // namespace graylink::verbs
