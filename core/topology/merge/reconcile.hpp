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

// Adds what traceroutes show to a declared fabric: switch addresses, where only one switch can have
// answered, port names, and missing switches and cables. A NIC or a port that they show elsewhere
// is moved. Pass all of them, since stale ones are detected by majority. Node ids are kept; link
// ids may change.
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
