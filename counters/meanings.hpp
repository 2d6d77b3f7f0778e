#pragma once

#include <span>

#include "counters/totals.hpp"

// The one table of what each driver's names mean, and the sums that it prescribes.
namespace graylink::counters {

// One way to arrive at a meaning. Of the rules for a meaning, a port uses only the first that it
// can, so that nothing is counted twice.
struct Rule {
  Count count;
  Source source;
  // Added up, or subtracted after a "-". Commas part them, and # is a priority or a class.
  std::string_view names;
  uint8_t scale = 1;
};

std::span<const Rule> rules();

// Whether a count measures traffic, and so is the denominator of the others.
bool is_traffic(Count count);

// Gathers the values of a port's readings, totals and increments alike, into shared meanings.
class MeaningSums {
 public:
  using Values = std::span<const std::optional<uint64_t>>;

  // With a priority, only the counters that are kept for it take part.
  explicit MeaningSums(const PortIdentity& port, std::optional<uint8_t> priority = {});

  // `share` is the part of their time, for values that are times, that belongs to the interval.
  void add(const Layout& layout, Values values, double share = 1);

  // Keeps later rules from standing in for a reading that is late, which will count it all.
  void await(const Layout& layout, Values values);

  std::map<Count, uint64_t> counts() const;

 private:
  struct Sum {
    std::optional<uint64_t> value;
    bool awaited = false;
  };

  template <class Visit>
  void each_known(const Layout& layout, Values values, Visit visit) const;

  bool ethernet_;
  std::optional<uint8_t> priority_;
  std::vector<Sum> sums_;  // by rule
};

}  // namespace graylink::counters
