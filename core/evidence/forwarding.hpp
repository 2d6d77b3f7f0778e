#pragma once

#include <absl/container/flat_hash_map.h>

#include "core/evidence/drift_log.hpp"
#include "core/topology/ecmp.hpp"

// InfiniBand has no TTL to trace with. Its paths are in the switches' forwarding tables.
namespace graylink {

// Follows the tables across a fabric whose switches and NICs have GUIDs.
class Forwarding {
 public:
  Forwarding(const DriftLog& log, const Topology& fabric);

  // Whether there are tables, and the LID of this NIC is known.
  bool covers(NodeId dst) const {
    return !exits_.empty() && log_.lids().contains(fabric_.node(dst).guid);
  }

  // Nothing if a table on the way is missing, or leads anywhere but to `dst`.
  std::optional<Route> route(NodeId src, NodeId dst) const;

 private:
  const DriftLog& log_;
  const Topology& fabric_;
  absl::flat_hash_map<std::pair<NodeId, unsigned>, LinkId> exits_;  // by port number
};

}  // namespace graylink
