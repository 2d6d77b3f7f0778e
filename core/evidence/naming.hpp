#pragma once

#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "core/evidence/evidence.hpp"

namespace graylink {

class DriftLog;

// Finds the node that each name in the evidence stands for. The name or address of a pod's function
// stands for its physical port.
class Naming {
 public:
  // Takes in the names that are new since the last call. Those that the fabric lacks are added to
  // `growing`, which must then be the fabric. Without it, returns false if the fabric must grow, or
  // if an earlier answer has turned out wrong.
  bool catch_up(const Evidence& evidence, const Topology& fabric, Topology* growing);

  NodeId nic(Evidence::NameId name) const { return nics_[name]; }
  const std::vector<NodeId>& port_owners() const { return port_owners_; }

 private:
  bool introduce(const NicRecord& record, const Topology& fabric, Topology* growing);
  bool resolve(const std::string& name, const DriftLog& log, const Topology& fabric,
               Topology* growing);
  bool resolve(const Evidence::Port& port, const Topology& fabric, Topology* growing);

  std::optional<NodeId> find_port(const NicIdentity& nic, const Topology& fabric) const;
  bool pods_have_stayed(const DriftLog& log, const Topology& fabric);

  size_t introductions_ = 0;
  uint64_t aliases_revision_ = 0;
  absl::flat_hash_map<std::string, NodeId> introduced_;  // by name_key
  absl::flat_hash_map<std::string, NodeId> answered_;
  absl::flat_hash_set<NodeId> claimed_;
  std::vector<NodeId> nics_;
  std::vector<NodeId> port_owners_;
};

}  // namespace graylink
