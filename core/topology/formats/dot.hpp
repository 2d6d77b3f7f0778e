#pragma once

#include <string>

#include "core/topology/topology.hpp"

namespace graylink {

// The topology as a Graphviz graph, which reads back as the same topology.
std::string to_dot(const Topology& topology);

}  // namespace graylink
