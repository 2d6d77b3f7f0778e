#pragma once

#include <map>

#include "core/evidence/series.hpp"
#include "core/records/record.hpp"

namespace graylink {

// Tells a full circuit from a lossy one. Both make TCP resend, so resends alone say nothing: a full
// circuit has its counters at capacity or a standing queue, and a lossy one has neither.
class CircuitLog {
 public:
  static constexpr size_t kMaxLinks = 4096;

  // What TCP saw, on the paths that sent enough to tell.
  struct Tcp {
    size_t paths = 0;
    size_t lossy = 0;
    size_t queued = 0;
    bool loss_is_shared = false;  // so that no one host, at either end, could be its cause
    double loss = 0;              // on the median path
    double queue_us = 0;

    bool is_most(size_t count) const { return 2 * count > paths; }
  };

  enum class State {
    unmeasured,
    clear,
    unexplained_loss,
    lossy,
    full,
    overflowing,  // full in bursts, or below its stated capacity
  };

  struct Reading {
    Boxed<CircuitRecord> record;
    State state = State::unmeasured;
    Tcp tcp;

    bool is_full() const { return state == State::full || state == State::overflowing; }
    bool is_fault() const { return is_full() || state == State::lossy; }
  };

  struct Entry {
    Reading latest;
    Reading last_fault;
    Tick current_until = 0;
  };
  using Entries = std::map<std::tuple<std::string, std::string, std::string>, Entry>;

  void add(const Boxed<CircuitRecord>& record, Tick now);
  const Entries& entries() const { return entries_; }

 private:
  Entries entries_;  // by circuit and direction
};

}  // namespace graylink
