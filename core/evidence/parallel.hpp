#pragma once

#include <future>

#include "core/evidence/flow_table.hpp"

namespace graylink {

// Starts work on a second thread if the table is large enough to repay that. Otherwise it is done
// when its result is asked for.
template <class Work>
auto in_parallel(const FlowTable& table, Work work) {
  constexpr size_t kFlowsWorthAThread = 20'000;
  return std::async(
      table.flows.size() >= kFlowsWorthAThread ? std::launch::async : std::launch::deferred, work);
}

}  // namespace graylink
