#pragma once

#include <span>
#include <string>
#include <vector>

#include "verbs/tracer/bpf/shared.h"
#include "verbs/tracer/device_limits.hpp"
#include "verbs/tracer/explanation.hpp"

// Explains a call that failed, from what the kernel knew at that moment.
namespace graylink::tracer {

struct FailedFunction {
  std::string module;
  std::string name;
  uint32_t error = 0;  // 0 for false and NULL
};

struct FailedCall {
  Failure failure{};
  std::vector<FailedFunction> inner;  // innermost first
  std::string device;
  DeviceLimits limits;
};

// The first inner failure that explains the call's error, or null. The kernel ignores some inner
// failures.
const FailedFunction* root_cause(std::span<const FailedFunction> inner, uint32_t error);

Explanation explain(const FailedCall& call);

// `others` are calls of the process's other threads.
DriverRecord error_record(const FailedCall& call, std::vector<Call> others, Epoch epoch);

// The last few of these calls that began before a time, oldest first.
std::vector<DriverRecord::EarlierCall> calls_before(std::vector<Call> calls, uint64_t ns);

}  // namespace graylink::tracer
