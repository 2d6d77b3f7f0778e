#pragma once

#include <absl/container/inlined_vector.h>

#include "sim/fabric.hpp"

namespace graylink::sim {

// The links from one NIC to another, in order.
using Route = absl::InlinedVector<LinkId, 6>;

// ECMP forwarding: each switch hashes a packet onto one of its shortest paths to the destination.
class Forwarding {
 public:
  explicit Forwarding(const Fabric& fabric);

  bool joins(NodeId src, NodeId dst) const;

  // The route of packets with this hash. It is empty from a NIC to itself or to an unreachable one.
  Route route(NodeId src, NodeId dst, uint64_t hash) const;

  // The share of packets that cross each link, when each packet is hashed anew.
  std::vector<std::pair<LinkId, double>> spread(NodeId src, NodeId dst) const;

 private:
  static constexpr uint8_t kFar = UINT8_MAX;

  struct NextHop {
    LinkId link;
    uint32_t next;  // an index into the fabric's switches
  };
  using NextHops = absl::InlinedVector<NextHop, 64>;
  using Table = std::vector<uint8_t>;  // by switch: hops to one leaf

  const Table& table_for(NodeId nic) const;
  NextHops next_hops_at(uint32_t at, const Table& table) const;

  const Fabric& fabric_;
  std::vector<uint32_t> index_;                  // by NodeId: the switch, or a NIC's leaf
  std::vector<std::vector<NextHop>> next_hops_;  // by switch
  mutable std::vector<Table> tables_;            // by leaf, filled when first needed
};

}  // namespace graylink::sim
