#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology/topology.hpp"

namespace graylink::sim {

// Payload bytes of small and large packets. BySize arrays are in this order.
constexpr std::array<uint32_t, 2> kSizes{64, 4096};
using BySize = std::array<double, 2>;

// The time to put a RoCE packet with this payload on a wire.
constexpr double serialisation_us(uint32_t payload, double gbps) {
  constexpr double kHeaderBytes = 86;  // with the preamble and the gap between frames
  return (payload + kHeaderBytes) * 8 / gbps / 1000;
}

struct FabricSpec {
  static constexpr size_t kMaxNics = 131'072;

  // "leaf-spine:LEAVESxSPINES", "rails:NICS", "planes:NICS", "fat-tree:K" or "clos:NICS".
  std::string shape = "leaf-spine:4x2";
  size_t nics_per_leaf = 0;  // if set, of a leaf-spine or a fat-tree
  size_t parallel = 1;       // cables between each pair of joined switches
  double missing = 0;  // the share of those that carry nothing; half of them are still declared
  bool mixed_speeds = false;
  bool cut_through = false;
  double longest_m = 0;           // if set, a tenth of the cables between switches are up to this
  double background_loss = 1e-5;  // each link loses a share of its packets between 0 and this
};

// What one direction of a healthy cable does to packets.
struct Line {
  float gbps = 0;
  float fixed_us = 0;  // the cable's length, and the switch at its far end
  float loss = 0;
  float busy = 0;     // the chance that a packet has to queue
  float wait_us = 0;  // and the scale of its wait
  bool plugged = true;
};

struct Host {
  std::string name;
  std::vector<NodeId> nics;
};

// The ground truth of a fabric. The localizer sees only `topology`.
struct Fabric {
  Topology topology;
  std::vector<Line> lines;  // by LinkId
  std::vector<NodeId> nics;
  std::vector<NodeId> switches;
  std::vector<Host> hosts;
  std::vector<uint32_t> host_of;  // by NodeId, for NICs

  NodeId from(LinkId link) const { return topology.from(link).node; }
  NodeId to(LinkId link) const { return topology.to(link).node; }
  bool is_nic(NodeId node) const { return topology.node(node).is_nic(); }
  bool touches_nic(LinkId link) const { return is_nic(from(link)) || is_nic(to(link)); }
  LinkId uplink(NodeId nic) const { return topology.links_from(nic).front(); }
  NodeId leaf_of(NodeId nic) const { return to(uplink(nic)); }
  const std::string& name(NodeId node) const { return topology.node(node).name; }
};

Fabric build_fabric(const FabricSpec& spec, uint64_t seed);

}  // namespace graylink::sim
