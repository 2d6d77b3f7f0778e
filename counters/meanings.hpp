#pragma once

#include <span>

#include "counters/totals.hpp"

// The table that maps each driver's counter names to shared meanings, and the sums that it defines.
namespace graylink::counters {

// One way to compute a meaning. A port uses only the first rule for which it has the counters, so
// that nothing is counted twice.
struct Rule {
  Count count;
  Source source;
  // Comma-separated counters to add up. A leading "-" subtracts, and # matches a priority or a
  // class.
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

  // Counters of time are scaled by `share`, the part of their period that lies within the interval.
  void add(const Layout& layout, Values values, double share = 1);

  // Marks a reading as late, so that no fallback rule counts what that reading will count later.
  void await(const Layout& layout, Values values);

  std::map<Count, uint64_t> counts() const;

 private:
  struct Sum {
    std::optional<uint64_t> value;
    bool awaited = false;
  };

  template <class Visit>
  void each_known(const Layout& layout, Values values, Visit visit) const;
  std::optional<uint64_t> frames_on_wire() const;

  bool ethernet_;
  std::optional<uint8_t> priority_;
  std::vector<Sum> sums_;  // by rule
};

}  // namespace graylink::counters
