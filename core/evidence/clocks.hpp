#pragma once

#include <optional>
#include <vector>

#include "core/evidence/series.hpp"

namespace graylink {

// Every sender's time on one axis.
struct Timeline {
  // From one sender's ticks to those of the axis.
  struct Shift {
    Tick by = 0;
    TimeSpan stepped;  // its ticks after its clock stepped...
    Tick step = 0;     // ...and by how much

    Tick operator()(Tick tick) const {
      return tick + by - (tick >= stepped.begin && tick < stepped.end ? step : 0);
    }
  };

  std::vector<Shift> shifts;  // by sender
  TimeSpan span;              // of the evidence
  double origin = 0;          // the seconds at tick 0

  double seconds_at(Tick tick) const {
    return origin + static_cast<double>(tick) / kTicksPerSecond;
  }
};

// No two hosts share a clock, so each sender's records are kept in ticks of its own.
class Clocks {
 public:
  // The tick of a record in a recording. One without a time follows its sender's latest.
  Tick stamp(uint32_t sender, std::optional<double> t);

  // The tick of a record that has just arrived. A sender's newest record is taken to be of its
  // arrival, and `t` places the others before it, whatever steps that clock takes.
  Tick stamp(uint32_t sender, std::optional<double> t, Tick arrival);

  // Takes the senders of a recording to have run at the same time, and moves each as little as
  // that allows. A lone gap that makes one of them longer than the rest is a step of its clock.
  Timeline align() const;

  // By arrival: what to add to this sender's ticks.
  Tick shift(uint32_t sender) const { return sender < clocks_.size() ? clocks_[sender].shift : 0; }

 private:
  struct Clock {
    std::optional<double> origin;  // its own seconds at its tick 0
    Tick first = 0;
    Tick last = 0;
    Tick shift = 0;
    Tick last_arrival = 0;  // of the record at `last`
    TimeSpan widest_gap;    // between its records, in a recording
    Tick other_gap = 0;     // the next widest

    void note_gap(Tick tick);
    Timeline::Shift step_beyond(Tick usual_length) const;
  };

  Clock& of(uint32_t sender);

  std::vector<Clock> clocks_;
};

// Rounded, and held to a range in which sums of ticks cannot overflow.
Tick ticks_in(double seconds);

}  // namespace graylink
