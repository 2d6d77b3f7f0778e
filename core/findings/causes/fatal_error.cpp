// A NIC's firmware or hardware failed, and took every QP with it.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice fatal_error_advice(const Finding& /*finding*/) {
  return {.host =
              "Read the syndrome in the kernel log of {name}, reset the NIC, and compare its "
              "firmware with its neighbours'. Replace it if the error comes back."};
}

}  // namespace

constinit const Profile fatal_error{
    .precedence = 7, .predicate = "had a fatal RDMA device error", .advice = fatal_error_advice};

}  // namespace graylink::causes
