#include "bench/accuracy/regression.hpp"

#include <cmath>
#include <fstream>

#include <fmt/core.h>

#include "core/util/error.hpp"

namespace graylink::bench {
namespace {

// A harmless change tips a few close cases either way.
bool is_worse(uint64_t now, uint64_t before) {
  return static_cast<double>(now) > static_cast<double>(before) + 1 + std::sqrt(before);
}

}  // namespace

void Mistakes::add(const Row& row, const Trial& trial) {
  Totals t;
  t.add(trial);
  const auto misses = [](const sim::Ratio& ratio) { return ratio.total - ratio.hits; };
  uint64_t& count = by_row_[row.name];
  count += misses(t.grouped.precision) + misses(t.grouped.recall) + t.blamed.hits +
           t.flickered.hits + t.falsely_healthy.hits;
  if (row.measure != Measure::innocent) count += misses(t.exact.recall);
  if (row.measure == Measure::cause) count += misses(t.cause);
  if (row.measure == Measure::capacity) count += misses(t.rate_is_close);
  if (row.measure != Measure::time && row.measure != Measure::capacity_time) return;
  for (const double seconds : t.found_s) count += static_cast<uint64_t>(std::min(seconds, 30.0));
}

std::string Mistakes::text() const {
  std::string lines;
  for (const auto& [row, count] : by_row_) lines += fmt::format("{}\t{}\n", row, count);
  return lines;
}

std::vector<std::string> Mistakes::worse_than(const std::string& path) const {
  std::ifstream file(path);
  std::map<std::string, uint64_t> expected;
  for (std::string row; file >> row;) file >> expected[row];
  std::vector<std::string> worse;
  uint64_t sum = 0;
  uint64_t expected_sum = 0;
  for (const auto& [row, count] : by_row_) {
    if (!expected.contains(row)) throw Error("{} has no row {}; write it with --save", path, row);
    if (is_worse(count, expected[row]))
      worse.push_back(fmt::format("{}: {} mistakes, up from {}", row, count, expected[row]));
    sum += count;
    expected_sum += expected[row];
  }
  if (is_worse(sum, expected_sum))
    worse.push_back(fmt::format("all rows: {} mistakes, up from {}", sum, expected_sum));
  return worse;
}

}  // namespace graylink::bench
