#pragma once

#include "verbs/tracer/failures.hpp"
#include "verbs/tracer/snapshot.hpp"

namespace graylink::tracer {

// A mismatch record for a call that the kernel refused because its view differs from the
// application's. `device` may be null.
DriverRecord refusal_record(const FailedCall& call, const Snapshot& now, const DeviceView* device);

// The kernel's id for a context, found through any QP or MR of it that both sides know.
std::optional<uint32_t> kernel_context(const AppView& app, const DeviceView& device);

// "2 QPs and 1 MR"
std::string count_by_type(const std::vector<const Object*>& objects);

// Whether a PD or a CQ that was busy is all that its process left, having destroyed the rest and
// closed the device. That is as harmless as never trying to destroy it.
bool was_left_behind(const Failure& failure, const AppViews& apps);

}  // namespace graylink::tracer
