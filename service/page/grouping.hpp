#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "service/page/layout.hpp"

namespace graylink::service {

// Part of a fabric as few enough boxes to draw, however large the fabric is.
struct Grouping {
  static constexpr uint32_t kOutside = UINT32_MAX;
  static constexpr size_t kMaxGroups = 16;    // in a row
  static constexpr size_t kMaxSingled = 8;    // in a row, beside its groups
  static constexpr size_t kMaxSwitches = 36;  // a row with more is grouped
  static constexpr size_t kMaxNics = 64;

  // One node, or several of one row.
  struct Box {
    uint32_t tier = 0;
    std::vector<NodeId> nodes;
    NodeId first = 0;  // the range of a row that opening the box shows
    NodeId last = 0;
  };

  std::vector<Box> boxes;        // from the top row down, and from left to right
  std::vector<uint32_t> box_of;  // by NodeId
};

// Shows `focus`, which is within one tier, with everything below it and everything reachable above
// it; or the whole fabric if it is empty. The first few of `singled` get boxes of their own.
Grouping group_fabric(const FabricLayout& layout, std::span<const NodeId> focus,
                      std::span<const NodeId> singled);

}  // namespace graylink::service
