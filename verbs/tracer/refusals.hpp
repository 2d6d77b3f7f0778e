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

}  // namespace graylink::tracer
