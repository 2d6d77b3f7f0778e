#pragma once

#include <functional>

#include "sim/scenario.hpp"
#include "sim/score.hpp"

namespace graylink::bench {

// What a row shows. Rows of one measure share a table and a target.
enum class Measure : uint8_t {
  exact,
  half,
  stale,
  unknown,
  sprayed,
  misled,
  passive,
  follow_up,
  innocent,
  cause,
  time,
  flicker,
  brief,
  widespread,
  extreme,
  capacity,
  capacity_time,
  loaded,
};

struct Row {
  Measure measure = Measure::exact;
  std::string name;  // "MEASURE/CASE"
  std::function<void(sim::Scenario&, sim::Rng&)> set_up;
  bool watched = false;       // through a Monitor, a second at a time, and not in one batch
  double follow_up_rate = 0;  // packets a second for each NIC, in the seconds after the scenario
  sim::Floor floor = sim::Floor::applied;
  bool on_target = true;  // whether it counts towards its measure's target

  sim::Scenario scenario(uint64_t seed) const;
};

std::vector<Row> all_rows();

}  // namespace graylink::bench
