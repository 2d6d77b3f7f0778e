#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "core/topology/discovery.hpp"

namespace graylink {

// Which NICs reach each other, and the flows and hops that found no place on the fabric.
class UnresolvedFlows {
 public:
  // Returns whether that is news.
  bool reached(NodeId a, NodeId b);
  bool can_reach(NodeId a, NodeId b) const { return reachable_.contains(std::minmax(a, b)); }
  const absl::flat_hash_set<NicPair>& reachable() const { return reachable_; }

  void unreachable(NodeId a, NodeId b) { unreachable_.insert(std::minmax(a, b)); }
  void unplaced(NodeId src, NodeId dst) { unplaced_.insert({src, dst}); }
  void unrouted(NodeId src, NodeId dst) { unrouted_.insert({src, dst}); }
  void unknown_hop(const std::string& name) { unknown_hops_.insert(name); }
  void contradicted(NodeId src, NodeId dst, uint32_t path) {
    contradicted_.insert({src, dst, path});
  }

  // How many things a fuller fabric might have placed.
  size_t misfits() const { return unplaced_.size() + unknown_hops_.size() + contradicted_.size(); }

  // A rail that joins no other is normal. A NIC that reaches none of several hosts, which all
  // reach others, is not.
  std::vector<NodeId> isolated_nics(const Topology& fabric) const;

  void write_notes(const Topology& fabric, bool is_declared, std::vector<std::string>& notes) const;

 private:
  absl::flat_hash_set<NicPair> reachable_;
  std::set<NicPair> unreachable_;
  std::set<NicPair> unplaced_;
  std::set<NicPair> unrouted_;  // by the forwarding tables
  std::set<std::string> unknown_hops_;
  absl::flat_hash_set<std::tuple<NodeId, NodeId, uint32_t>> contradicted_;
};

}  // namespace graylink
