#pragma once

#include "service/wan/ledger.hpp"

namespace graylink::wan {

// How full one direction of a circuit is at the end of a range.
struct Fullness {
  Link link;
  std::optional<double> utilisation;  // by its switch, or else by the ledger and its capacity
  double bits_per_second = 0;         // that it can carry; 0 if unknown
  double bytes = 0;                   // in the range, by the ledger
  std::optional<int64_t> full_since;
};

// For every link. `loads` are of the range, by slot.
std::vector<Fullness> fullness_of(Ledger& ledger, Range range, Loads& loads);

// The user and workflow whose rate over a full link rose most as it filled, and that rise.
struct Riser {
  Group owner;
  double bits_per_second = 0;
};
std::optional<Riser> riser_on(Ledger& ledger, const Link& link, int64_t full_since, int64_t until);

}  // namespace graylink::wan
