#pragma once

#include <map>
#include <set>

#include "wan/load.hpp"

// What the ledger is asked, and what it answers.
namespace graylink::wan {

// The slots that begin from `since` up to `until`.
struct Range {
  static constexpr int64_t kNever = 200'000'000'000;

  int64_t since = 0;
  int64_t until = kNever;
};

struct Query {
  Range range;
  std::vector<std::string> keys;                         // columns of Labels
  std::map<std::string, std::set<std::string>> filters;  // a column must have one of its values
  int64_t step_s = 0;  // a multiple of the slot; 0 sums the whole range
};

struct Amount {
  double bytes = 0;
  double variance = 0;
  double pending = 0;  // the part of the bytes whose owner is not yet known
};

using Group = std::vector<std::string>;                      // the value of each key
using Totals = std::map<std::pair<int64_t, Group>, Amount>;  // by the step's start, and group
using Loads = std::map<Link, std::map<int64_t, Load>>;       // by the step's start

inline int64_t step_of(int64_t t, int64_t step_s) {
  return step_s == 0 ? 0 : t - t % step_s;
}

}  // namespace graylink::wan
