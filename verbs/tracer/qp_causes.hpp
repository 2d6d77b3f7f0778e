#pragma once

#include <optional>
#include <string>

#include "verbs/tracer/bpf/shared.h"
#include "verbs/tracer/explanation.hpp"
#include "verbs/tracer/tables.hpp"

namespace graylink::tracer {

// The facts about a QP that the kernel has moved to an error state, or that can no longer work.
struct QpFacts {
  std::optional<Notice> notice;  // of its failure
  bool device_failed = false;
  bool port_is_down = false;
  bool cq_overran = false;
  std::optional<uint32_t> empty_gid;  // the index that it sends from, if that is empty now
  std::string gid_was;

  Object qp{};
  uint64_t failed_after_ns = 0;  // it failed between these two times
  uint64_t failed_by_ns = 0;
  const AppView* own = nullptr;

  // Only a peer on this host can be known.
  const AppView* peers = nullptr;
  std::optional<Object> peer;
  std::optional<Notice> peers_notice;
  std::optional<uint32_t> peer_ended_by;
  bool peer_failed = false;

  // The port's counters rose as it failed.
  bool port_timed_out = false;
  bool port_was_refused = false;
};

// The kind is kUnexplained if the facts do not say.
Explanation explain(const QpFacts& facts);

constexpr const char* kUnexplained = "qp_error";

Explanation explain_cq_overrun();
Explanation explain_device_removal();
Explanation explain_device_failure();

}  // namespace graylink::tracer
