#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "core/records/circuit_record.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// Tells a full circuit from a lossy one. Both make TCP resend, so resends alone say nothing: a full
// circuit has its counters at capacity or a standing queue, and a lossy one has neither.
class CircuitLog {
 public:
  static constexpr size_t kMaxLinks = 4096;

  void add(const CircuitRecord& record, double now);

  // Adds to a verdict the latest word on each circuit that is still current, or without `now`, the
  // last fault that each had.
  void judge(Verdict& verdict, std::optional<double> now = std::nullopt) const;

 private:
  struct Entry {
    std::optional<Finding> finding;
    std::optional<Finding> last_fault;
    bool is_clear = false;
    std::string note;
    double current_until = 0;
  };

  std::map<std::tuple<std::string, std::string, std::string>, Entry> links_;
  uint64_t last_id_ = uint64_t{3} << 40;  // clear of the ids of other findings
};

}  // namespace graylink
