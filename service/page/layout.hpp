#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology/topology.hpp"

namespace graylink::service {

// A fabric in rows, as an operator would draw it: NICs, then each tier of switches. Nodes that
// belong together are neighbours in their row, so a group is a range and two names stand for it.
class FabricLayout {
 public:
  explicit FabricLayout(std::shared_ptr<const Topology> fabric);

  const std::shared_ptr<const Topology>& fabric() const { return fabric_; }
  const std::vector<std::vector<NodeId>>& rows() const { return rows_; }
  uint32_t tier(NodeId node) const { return places_[node].tier; }
  uint32_t position(NodeId node) const { return places_[node].position; }

  // Equal for the switches of one pod, or of one plane above the pods.
  uint32_t family(NodeId node) const { return places_[node].family; }

  // The first switch that a NIC is cabled to; the NIC itself if there is none.
  NodeId leaf(NodeId nic) const { return places_[nic].leaf; }

  // The node with this name, as printable() shows it.
  std::optional<NodeId> find(std::string_view name) const;

  // "Leaves", "Spines"
  std::string tier_name(uint32_t tier) const;

 private:
  struct Place {
    uint32_t tier = 0;
    uint32_t position = 0;
    uint32_t family = 0;
    NodeId leaf = 0;
  };

  void find_tiers();
  void order_switches(uint32_t tier, uint32_t& families);
  void order_nics();
  void sort_row(uint32_t tier);

  std::shared_ptr<const Topology> fabric_;
  std::vector<Place> places_;
  std::vector<std::vector<NodeId>> rows_;
};

}  // namespace graylink::service
