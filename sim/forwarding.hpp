#pragma once

#include <absl/container/inlined_vector.h>

#include "sim/fabric.hpp"

namespace graylink::sim {

// The links from one NIC to another, in order.
using Trail = absl::InlinedVector<LinkId, 6>;

// The switches' forwarding: each hashes a packet onto one of its shortest ways to the destination.
class Forwarding {
 public:
  explicit Forwarding(const Fabric& fabric);

  bool joins(NodeId src, NodeId dst) const;

  // The trail of packets with this hash. It is empty from a NIC to itself or to one out of reach.
  Trail trail(NodeId src, NodeId dst, uint64_t hash) const;

  // The share of packets that cross each link, when each packet is hashed anew.
  std::vector<std::pair<LinkId, double>> spread(NodeId src, NodeId dst) const;

 private:
  static constexpr uint8_t kFar = UINT8_MAX;

  struct Way {
    LinkId link;
    uint32_t next;  // an index into the fabric's switches
  };
  using Ways = absl::InlinedVector<Way, 64>;
  using Table = std::vector<uint8_t>;  // by switch: hops to one leaf

  const Table& table_for(NodeId nic) const;
  Ways ways_on(uint32_t at, const Table& table) const;

  const Fabric& fabric_;
  std::vector<uint32_t> index_;         // by NodeId: the switch, or a NIC's leaf
  std::vector<std::vector<Way>> ways_;  // by switch
  mutable std::vector<Table> tables_;   // by leaf, filled when first needed
};

}  // namespace graylink::sim
