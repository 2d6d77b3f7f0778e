#pragma once

#include <vector>

#include "core/topology/routing.hpp"

namespace graylink {

// The switches that share the traffic of the same switches below them, as the spines of a pod do.
struct Siblings {
  std::vector<NodeId> switches;
  std::vector<NodeId> below;
};

// Each set once, without the leaves.
std::vector<Siblings> sibling_switches(const Topology& fabric, const Router& router);

}  // namespace graylink
