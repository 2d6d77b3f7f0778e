#pragma once

#include <map>

#include "bench/accuracy/tables.hpp"

namespace graylink::bench {

// What went wrong in each row: faults that were missed, false findings, wrong causes, and seconds
// to a finding. The seeds are fixed, so a build always has the same counts.
class Mistakes {
 public:
  void add(const Row& row, const Trial& trial);

  // As tab-separated lines, which worse_than() reads.
  std::string text() const;

  // A line for each row, and for their sum, that has more than the file's, beyond noise.
  std::vector<std::string> worse_than(const std::string& path) const;

 private:
  std::map<std::string, uint64_t> by_row_;
};

}  // namespace graylink::bench
