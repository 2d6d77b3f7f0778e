#include "service/page/layout.hpp"

#include <algorithm>

#include "core/util/text.hpp"

namespace graylink::service {
namespace {

constexpr uint32_t kUnset = UINT32_MAX;

// A long chain of switches is folded into the top row.
constexpr uint32_t kTopTier = 6;

// A spine often has a management or storage node attached. A switch counts as a leaf if it has a
// fair share of the NICs, or no neighbour has many more.
bool is_leaf(const Topology& fabric, NodeId node, const std::vector<size_t>& nics) {
  const auto links = fabric.links_from(node);
  const auto far_busier = [&](LinkId link) { return nics[fabric.to(link).node] > 2 * nics[node]; };
  return nics[node] > 0 &&
         (nics[node] * 4 >= links.size() || std::ranges::count_if(links, far_busier) < 2);
}

}  // namespace

FabricLayout::FabricLayout(std::shared_ptr<const Topology> fabric)
    : fabric_(std::move(fabric)), places_(fabric_->nodes().size(), {kUnset, 0, kUnset}), rows_(1) {
  find_tiers();
  for (NodeId node = 0; node < places_.size(); ++node) {
    if (tier(node) >= rows_.size()) rows_.resize(tier(node) + 1);
    rows_[tier(node)].push_back(node);
  }
  uint32_t families = 0;
  for (uint32_t each = 1; each < rows_.size(); ++each) order_switches(each, families);
  order_nics();
}

// A switch's tier is one more than its distance from the nearest leaf.
void FabricLayout::find_tiers() {
  const Topology& fabric = *fabric_;
  std::vector<size_t> nics(places_.size());
  for (LinkId link = 0; link < fabric.link_count(); ++link) {
    if (fabric.node(fabric.to(link).node).is_nic()) ++nics[fabric.from(link).node];
  }
  std::vector<NodeId> queue;
  for (NodeId node = 0; node < places_.size(); ++node) {
    if (fabric.node(node).is_nic()) {
      places_[node].tier = 0;
    } else if (is_leaf(fabric, node, nics)) {
      places_[node].tier = 1;
      queue.push_back(node);
    }
  }
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const LinkId link : fabric.links_from(queue[next])) {
      const NodeId peer = fabric.to(link).node;
      if (tier(peer) != kUnset) continue;
      places_[peer].tier = std::min(tier(queue[next]) + 1, kTopTier);
      queue.push_back(peer);
    }
  }
  for (Place& place : places_) {
    if (place.tier == kUnset) place.tier = 1;
  }
}

// A pod is a connected component of the two lowest tiers. A plane is one of two higher tiers.
void FabricLayout::order_switches(uint32_t own_tier, uint32_t& families) {
  const uint32_t upper = std::max(own_tier, 2U);
  std::vector<bool> reached(places_.size());
  sort_row(own_tier);
  for (const NodeId start : rows_[own_tier]) {
    if (family(start) != kUnset) continue;
    std::vector<NodeId> stack{start};
    while (!stack.empty()) {
      const NodeId node = stack.back();
      stack.pop_back();
      if (family(node) == kUnset) places_[node].family = families;
      for (const LinkId link : fabric_->links_from(node)) {
        const NodeId peer = fabric_->to(link).node;
        if (reached[peer] || (tier(peer) != upper && tier(peer) != upper - 1)) continue;
        reached[peer] = true;
        stack.push_back(peer);
      }
    }
    ++families;
  }
  sort_row(own_tier);
}

void FabricLayout::order_nics() {
  for (const NodeId nic : rows_[0]) {
    Place& place = places_[nic];
    place.leaf = nic;
    for (const LinkId link : fabric_->links_from(nic)) {
      const NodeId peer = fabric_->to(link).node;
      // NICs on a higher switch come after those on leaves.
      const uint32_t rank = (tier(peer) << 28U) + position(peer);
      if (tier(peer) == 0 || rank >= place.family) continue;
      place.leaf = peer;
      place.family = rank;
    }
  }
  sort_row(0);
}

void FabricLayout::sort_row(uint32_t own_tier) {
  std::vector<NodeId>& row = rows_[own_tier];
  std::ranges::sort(row, [&](NodeId a, NodeId b) {
    if (family(a) != family(b)) return family(a) < family(b);
    return natural_less(fabric_->node(a).name, fabric_->node(b).name);
  });
  for (uint32_t at = 0; at < row.size(); ++at) places_[row[at]].position = at;
}

std::optional<NodeId> FabricLayout::find(std::string_view name) const {
  const std::optional<NodeId> plain = fabric_->find(name);
  if (plain || name.find("\\x") == std::string_view::npos) return plain;
  for (NodeId node = 0; node < places_.size(); ++node) {
    if (printable(fabric_->node(node).name) == name) return node;
  }
  return std::nullopt;
}

std::string FabricLayout::tier_name(uint32_t own_tier) const {
  if (own_tier == 0) return "NICs";
  if (rows_.size() == 2) return "Switches";
  if (rows_.size() > 4) return "Tier " + std::to_string(own_tier);
  if (own_tier == 1) return "Leaves";
  return own_tier == 2 ? "Spines" : "Cores";
}

}  // namespace graylink::service
