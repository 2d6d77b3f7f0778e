#pragma once

#include <algorithm>
#include <utility>

#include "counters/totals.hpp"

namespace graylink::counters {

// Reads one source of one port. It may block for as long as the driver likes, and never logs.
class Reader {
 public:
  virtual ~Reader() = default;

  // Fills in the reading's values or state. Returns false if the port has no such source, and
  // throws if it cannot be read.
  virtual bool read(Reading& reading) = 0;
};

// Backs off from a failing source, since some drivers log every failed read. After consecutive
// failures it skips 0, 4, 16 and at most 1,024 reads.
class Backoff {
 public:
  bool take_turn() { return std::exchange(wait_, wait_ - std::min(wait_, 1U)) == 0; }
  void succeeded() { next_wait_ = 0; }
  void failed() { wait_ = std::exchange(next_wait_, std::clamp(next_wait_ * 4, 4U, 1024U)); }

 private:
  unsigned wait_ = 0;
  unsigned next_wait_ = 0;
};

}  // namespace graylink::counters
