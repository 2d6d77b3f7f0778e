#pragma once

#include "sim/fault.hpp"

namespace graylink::sim {

// What the localizer is told about the path of each direction of each flow.
enum class Paths : uint8_t {
  exact,
  half,       // half of them are traced
  none,       // each has one path, and none is traced
  stale,      // all are traced, and one in twenty has since moved
  sprayed,    // each packet takes its own path, and nothing is traced
  adaptive,   // likewise, but a trace tells the path that its own packets took
  mistraced,  // each 5-tuple keeps to one path, and a trace draws its own
};

// What a training job sends in each step.
enum class Workload : uint8_t {
  none,
  ring,      // over four rings of two QPs, and then it computes
  overlap,   // the same with next to no pause
  one_ring,  // over one QP, so that ECMP collisions last
  all_to_all,
  incast,
};
inline constexpr std::array kWorkloadNames{"none",     "ring",       "overlap",
                                           "one-ring", "all-to-all", "incast"};

// Everything that decides a run. The same scenario always gives the same records.
struct Scenario {
  FabricSpec fabric;
  std::vector<FaultRequest> faults;
  Paths paths = Paths::exact;
  uint64_t seed = 1;
  int seconds = 30;

  double packets_per_second = 150;  // of planned probes, for each NIC; 0 for none
  size_t passive_flows = 0;
  Workload workload = Workload::none;
  bool counters = false;
  bool switch_speeds = true;  // among their counters
  double stamp_noise_us = 0.04;
  bool mixed_nics = false;      // a third of the hosts stamp large packets far later
  bool software_clock = false;  // times include the hosts' waking up
  bool clock_offsets = false;   // each host's clock is up to a day out
  double clock_step_s = 0;      // by which the first host's clock steps, a third of the way through
  bool timed = true;            // a line a second with `t`, or else one for the whole run
};

}  // namespace graylink::sim
