#pragma once

#include <future>

#include "core/evidence/flow_table.hpp"

namespace graylink {

inline bool is_worth_a_thread(const FlowTable& table) {
  constexpr size_t kFlowsWorthAThread = 20'000;
  return table.flows.size() >= kFlowsWorthAThread;
}

// Starts work on a second thread if the table is large enough to repay that. Otherwise it is done
// when its result is asked for.
template <class Work>
auto in_parallel(const FlowTable& table, Work work) {
  return std::async(is_worth_a_thread(table) ? std::launch::async : std::launch::deferred, work);
}

}  // namespace graylink
