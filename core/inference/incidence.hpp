#pragma once

#include <span>
#include <vector>

#include "core/flow_table.hpp"
#include "core/inference/model.hpp"

namespace graylink::inference {

// The fabric's links by their ids, followed by its nodes. A node's fault is felt by every packet
// that arrives at it.
using SuspectId = uint32_t;

// One chance for a trial to meet a suspect. Those of one stage exclude each other.
struct Touch {
  uint32_t trial = 0;
  float share = 1;
  uint16_t stage = 0;
};

// Which trials meet which suspects.
class Incidence {
 public:
  Incidence(const FlowTable& table, const Model& model);

  size_t suspect_count() const { return touches_.size(); }
  std::span<const Touch> touches(SuspectId suspect) const { return touches_[suspect]; }
  std::span<const SuspectId> suspects(uint32_t trial) const { return suspects_[trial]; }
  double log_prior(SuspectId suspect) const;

 private:
  void add_leg(uint32_t trial, const Crossings& route, uint16_t first_stage);
  void add(SuspectId suspect, const Touch& touch);

  const Topology& fabric_;
  std::vector<std::vector<Touch>> touches_;  // in trial order
  std::vector<std::vector<SuspectId>> suspects_;
};

}  // namespace graylink::inference
