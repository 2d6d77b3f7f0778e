#include "service/page/grouping.hpp"

#include <algorithm>
#include <map>

namespace graylink::service {
namespace {

using Box = Grouping::Box;
using Nodes = std::vector<NodeId>;

// A small selection is shown with its neighbours in the same tier. In a mesh, a large one would
// pull in every node, and zooming in would change nothing.
bool is_small(std::span<const NodeId> focus) {
  return focus.size() <= Grouping::kMaxSingled;
}

std::vector<bool> nodes_in_view(const FabricLayout& layout, std::span<const NodeId> focus) {
  const Topology& fabric = *layout.fabric();
  std::vector<bool> shown(fabric.nodes().size(), focus.empty());
  if (focus.empty()) return shown;
  const uint32_t level = layout.tier(focus.front());
  Nodes queue(focus.begin(), focus.end());
  for (const NodeId node : focus) shown[node] = true;
  for (size_t next = 0; next < queue.size(); ++next) {
    const uint32_t own = layout.tier(queue[next]);
    for (const LinkId link : fabric.links_from(queue[next])) {
      const NodeId peer = fabric.to(link).node;
      const uint32_t other = layout.tier(peer);
      const bool outward = other < own ? own <= level : other > own && own >= level;
      if (shown[peer] || (!outward && (own != level || !is_small(focus)))) continue;
      shown[peer] = true;
      if (other != level) queue.push_back(peer);
    }
  }
  return shown;
}

Box box_of(const FabricLayout& layout, Nodes nodes) {
  const NodeId first = nodes.front();
  const NodeId last = nodes.back();
  return {layout.tier(first), std::move(nodes), first, last};
}

// Groups by pod or plane if there are several, and otherwise into equal parts.
std::vector<Box> split_row(const FabricLayout& layout, const Nodes& row, size_t most) {
  const bool families =
      layout.family(row.front()) != layout.family(row.back()) && most < row.size();
  std::vector<size_t> starts;
  for (size_t i = 0; i < row.size(); ++i) {
    if (i == 0 || !families || layout.family(row[i]) != layout.family(row[i - 1])) {
      starts.push_back(i);
    }
  }
  const size_t step = (starts.size() + most - 1) / most;
  std::vector<Box> boxes;
  for (size_t i = 0; i < starts.size(); i += step) {
    const size_t end = i + step < starts.size() ? starts[i + step] : row.size();
    const auto part = std::span(row).subspan(starts[i], end - starts[i]);
    boxes.push_back(box_of(layout, {part.begin(), part.end()}));
  }
  return boxes;
}

// One box of NICs under each box of switches, if they connect to more than one.
std::vector<Box> split_nics(const FabricLayout& layout, const Nodes& row, const Grouping& above) {
  std::map<uint32_t, Nodes> by_parent;
  for (const NodeId nic : row) by_parent[above.box_of[layout.leaf(nic)]].push_back(nic);
  if (by_parent.size() == 1) return split_row(layout, row, Grouping::kMaxGroups);
  std::vector<Box> boxes;
  boxes.reserve(by_parent.size());
  for (auto& [parent, nics] : by_parent) {
    Box& box = boxes.emplace_back(box_of(layout, std::move(nics)));
    if (parent == Grouping::kOutside) continue;
    // Opening a switch with this many cables would show its NICs as a group again.
    const bool crowded =
        layout.fabric()->links_from(above.boxes[parent].first).size() > Grouping::kMaxNics;
    if (crowded && above.boxes[parent].nodes.size() == 1) continue;
    box.first = above.boxes[parent].first;
    box.last = above.boxes[parent].last;
  }
  return boxes;
}

// Appends the boxes of a row, each followed by those of its nodes that are singled out.
void add_row(const FabricLayout& layout, std::vector<Box> boxes, const Nodes& singled,
             Grouping& grouping) {
  const auto add = [&](Box box) {
    if (box.nodes.empty()) return;
    if (box.nodes.size() == 1) box.first = box.last = box.nodes.front();
    for (const NodeId node : box.nodes) {
      grouping.box_of[node] = static_cast<uint32_t>(grouping.boxes.size());
    }
    grouping.boxes.push_back(std::move(box));
  };
  for (Box& box : boxes) {
    const auto taken = std::ranges::stable_partition(
        box.nodes, [&](NodeId node) { return std::ranges::count(singled, node) == 0; });
    const Nodes own(taken.begin(), taken.end());
    box.nodes.erase(taken.begin(), taken.end());
    add(std::move(box));
    for (const NodeId node : own) add(box_of(layout, {node}));
  }
}

}  // namespace

Grouping group_fabric(const FabricLayout& layout, std::span<const NodeId> focus,
                      std::span<const NodeId> singled) {
  const std::vector<bool> shown = nodes_in_view(layout, focus);
  Grouping grouping{.box_of = std::vector(shown.size(), Grouping::kOutside)};
  for (size_t tier = layout.rows().size(); tier-- > 0;) {
    const auto in_row = [&](NodeId node) { return shown[node] && layout.tier(node) == tier; };
    Nodes row;
    std::ranges::copy_if(layout.rows()[tier], std::back_inserter(row), in_row);
    if (row.empty()) continue;
    Nodes own;
    if (is_small(focus)) std::ranges::copy_if(focus, std::back_inserter(own), in_row);
    for (const NodeId node : singled) {
      if (own.size() < Grouping::kMaxSingled && in_row(node) &&
          std::ranges::count(own, node) == 0) {
        own.push_back(node);
      }
    }
    std::vector<Box> boxes;
    if (row.size() <= (tier == 0 ? Grouping::kMaxNics : Grouping::kMaxSwitches)) {
      boxes = split_row(layout, row, row.size());
    } else if (tier == 0) {
      boxes = split_nics(layout, row, grouping);
    } else {
      boxes = split_row(layout, row, Grouping::kMaxGroups);
    }
    add_row(layout, std::move(boxes), own, grouping);
  }
  return grouping;
}

}  // namespace graylink::service
