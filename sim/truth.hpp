#pragma once

#include "sim/fault.hpp"

namespace graylink::sim {

// A fault is at the detection floor if it adds this much delay, or should lose this many packets.
constexpr double kFloorUs = 2;
constexpr double kFloorLosses = 10;

// A fault as the scorer sees it: by name, so that any verdict on the same fabric can be scored.
struct TrueFault {
  FaultKind kind = FaultKind::delay;
  std::vector<Suspect> places;  // where it is, and then the other names that are right for it
  double size = 0;              // in the kind's unit
  double begin_s = 0;           // from the start of the run
  std::optional<double> end_s;
  double expected_losses = 0;
  bool above_floor = false;

  // "loss 1.2% on leaf1 → spine2 from 12 s"
  std::string describe() const;
};

using Truth = std::vector<TrueFault>;

}  // namespace graylink::sim
