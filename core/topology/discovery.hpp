#pragma once

#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "core/topology/path.hpp"
#include "core/topology/topology.hpp"

namespace graylink {

// A path between two NICs of the fabric.
struct Trace {
  NodeId src = 0;
  const Path* path = nullptr;
  NodeId dst = 0;
};

// Adds to `fabric`, which holds the NICs, the switches and cables that the traces pass through.
// A router has an address on each port, so the addresses that are one switch are found first.
// Such a switch is named after one of them, and its ports after theirs.
void discover(std::span<const Trace> traces, Topology& fabric);

using NicPair = std::pair<NodeId, NodeId>;

constexpr std::string_view kUnmappedNetwork = "(unmapped)";

// Joins NICs that reach each other by ways that no trace shows: two that talk only to each other
// by a cable, and the others through one switch named kUnmappedNetwork. Returns whether it did
// that.
bool join_untraced(const std::set<NicPair>& pairs, Topology& fabric);

}  // namespace graylink
