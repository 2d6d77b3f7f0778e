// RDMA calls fail in a NIC's driver. The syscall tracer shows it.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice driver_advice(const Finding& /*finding*/) {
  return {.host =
              "Read the kernel log of the host of {name}, and compare its driver and firmware with "
              "its neighbours'."};
}

}  // namespace

constinit const Profile driver{
    .precedence = 6, .predicate = "has a failing driver", .advice = driver_advice};

}  // namespace graylink::causes
