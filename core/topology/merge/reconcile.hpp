#pragma once

#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/topology/discovery.hpp"
#include "core/topology/fabric.hpp"
#include "core/topology/merge/difference.hpp"

namespace graylink {

// Adds to a declared fabric what the traces show: the addresses of its switches, where only one
// switch can have answered, the names of ports, and the switches and cables that it lacks. A NIC or
// a port that the traces put elsewhere is moved. Give all the traces, since the few that are stale
// are known by being outnumbered. Nodes keep their IDs, and links may not.
std::vector<Difference> reconcile(Topology& fabric, std::span<const Trace> traces);

// The NICs and the distinct paths in a stream of records.
class TracedPaths {
 public:
  void add(const Record& record);

  bool empty() const { return paths_.empty() && recorded_.nodes().empty(); }

  // Adds them to the topology, or if that is empty to the one that the records declare.
  void merge_into(MergedTopology& merged) const;

 private:
  std::vector<NicRecord> nics_;
  std::set<std::tuple<std::string, Path, std::string>> paths_;
  Topology recorded_;
};

}  // namespace graylink
