#pragma once

#include <set>

#include "core/records/record.hpp"
#include "core/topology/merge/difference.hpp"

namespace graylink {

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
