#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/evidence.hpp"
#include "core/routing.hpp"

namespace graylink {

struct Crossing {
  LinkId link = 0;
  float share = 1;
  uint8_t stage = 0;
};
using Crossings = std::vector<Crossing>;

inline size_t length(const Crossings& route) {
  return route.empty() ? 0 : route.back().stage + size_t{1};
}

// One 5-tuple at one packet size, placed on the fabric.
struct Flow {
  Observation::Kind kind = Observation::Kind::flow;
  NodeId src = 0;
  NodeId dst = 0;
  uint32_t tuple = 0;  // shared by the sizes of one 5-tuple, which stand or fall together
  uint32_t size = 0;   // 0 when unknown
  int32_t tclass = Evidence::kAbsent;
  uint32_t forward = 0;  // indexes into FlowTable::routes
  uint32_t back = 0;     // the empty route unless the flow has round trips
  Sums tally;
};

// The evidence with every name resolved: what inference works on.
struct FlowTable {
  // Limits the memory that flows with unknown paths can take.
  static constexpr size_t kMaxCrossings = 100'000'000;

  Topology fabric;
  std::vector<Crossings> routes;
  std::vector<Flow> flows;
  std::vector<NodeId> isolated;  // NICs that reach no one while the NICs that they tried do
  std::vector<std::string> notes;

  uint32_t largest_size() const;
};

// Places the evidence on the declared topology, else on the one that it recorded, else on the one
// that its traces reveal.
FlowTable place_flows(const Evidence& evidence, const Topology& declared);

}  // namespace graylink
