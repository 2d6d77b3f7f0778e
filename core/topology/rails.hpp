#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/topology/discovery.hpp"

namespace graylink {

// The islands that NICs form by reaching each other, and which of those are apart by design.
//
// Rails may share switches and still be kept apart, by VRFs, VLANs or partitions. They look alike:
// each has as many NICs on the same hosts. An island that a fault has cut off does not.
class Rails {
 public:
  template <class Pairs>
  Rails(const Topology& fabric, const Pairs& reached) : Rails(fabric.nodes().size()) {
    for (const auto& [a, b] : reached) island_[root(a)] = root(b);
    compare_islands(fabric);
  }

  // The same number for the NICs of one rail, and 0 for all that are on none.
  uint32_t rail_of(NodeId nic) const { return is_rail_[island_[nic]] ? island_[nic] + 1 : 0; }

  bool are_apart(NodeId a, NodeId b) const {
    return rail_of(a) != 0 && rail_of(b) != 0 && rail_of(a) != rail_of(b);
  }

 private:
  explicit Rails(size_t nodes);

  NodeId root(NodeId node);
  void compare_islands(const Topology& fabric);

  std::vector<NodeId> island_;  // by node
  std::vector<bool> is_rail_;   // by island
};

}  // namespace graylink
