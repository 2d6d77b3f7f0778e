#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/util/random.hpp"
#include "wan/rows.hpp"

namespace graylink::wan {

// Priority sampling, after Duffield, Lund and Thorup. It keeps at most `most` rows, and raises
// those below a threshold to it, so that the sum over any subset stays unbiased. The sum of their
// `variance` estimates that sum's.
inline void sample(std::vector<Usage>& rows, size_t most, Random& random) {
  if (rows.size() <= most) return;
  std::vector<std::pair<double, size_t>> priorities;
  priorities.reserve(rows.size());
  for (const Usage& row : rows) {
    priorities.emplace_back(static_cast<double>(row.bytes) / (1 - random.fraction()),
                            priorities.size());
  }
  const auto first_out = priorities.begin() + static_cast<std::ptrdiff_t>(most);
  std::ranges::nth_element(priorities, first_out, std::greater());
  const double threshold = first_out->first;
  priorities.resize(most);

  std::vector<Usage> kept;
  for (const auto& [priority, index] : priorities) {
    Usage& row = kept.emplace_back(std::move(rows[index]));
    const double lift = std::max(0.0, threshold - static_cast<double>(row.bytes));
    row.variance = threshold * lift;
    row.bytes += std::llround(lift);
  }
  rows = std::move(kept);
}

}  // namespace graylink::wan
