#pragma once

#include <optional>
#include <vector>

#include "core/findings/cases.hpp"

namespace graylink {

// Turns each moment's cases into findings that open once and close once. It takes much more
// evidence to open a finding than to keep it open.
class Tracker {
 public:
  struct Changes {
    std::vector<Finding> open;
    std::vector<Finding> doubts;
    std::vector<Finding> opened;
    std::vector<Finding> closed;
  };

  Changes update(std::span<const Case> cases, double now);

  // Gives the findings their ids in another fabric. Those that it has no place for will close.
  void move_to(const Topology& fabric);

 private:
  struct Entry {
    Finding finding;  // its id is 0 until it opens
    double first_seen = 0;
    double last_supported = 0;
    double hold = 0;  // seconds without support after which it closes
    bool is_lost = false;
  };

  struct Closed {
    Finding finding;
    double when = 0;
    double hold = 0;
  };

  std::vector<std::optional<size_t>> match(std::span<const Case> cases) const;
  void support(Entry& entry, const Case& c, double now, Changes& changes);
  double hold_for(const Finding& finding) const;

  std::vector<Entry> entries_;
  std::vector<Closed> closed_;
  uint64_t next_id_ = 1;
};

}  // namespace graylink
