#pragma once

#include <memory>
#include <vector>

#include "core/report/verdict.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// A link's name in the store: "leaf1[swp3]>spine2[swp1]".
std::string stored_name(const Topology& fabric, LinkId link);

// Sums each second's readings of the links into rows for the store. A larger fabric gets longer
// rows, which bounds their rate, but a suspect always gets short ones.
class LinkLog {
 public:
  static constexpr double kShortestSeconds = 5;
  static constexpr double kLongestSeconds = 300;
  static constexpr double kRowsPerSecond = 500;

  // Returns the rows that are complete. With `last`, all of them are.
  std::vector<LinkRow> add(const Verdict& verdict, double now, bool last);

 private:
  struct Sum {
    double since = 0;
    double packets = 0;
    double lost = 0;
    double delay_us = 0;
    double timed = 0;  // periods
  };

  void move_to(const std::shared_ptr<const Topology>& fabric, double now);

  std::shared_ptr<const Topology> fabric_ = std::make_shared<const Topology>();
  std::vector<Sum> sums_;  // by LinkId
  double last_look_ = 0;
  uint64_t looks_ = 0;
};

}  // namespace graylink::service
