// Pause frames spread from one port. Pause counters show it.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice pause_storm_advice(const Finding& /*finding*/) {
  return {.network_switch =
              "Read the PFC watchdog and the buffers of {name}, and drain it if a queue is stuck. "
              "The links behind it are only its victims.",
          .host =
              "Drain the host of {name}, and look at its PCIe link, IOMMU and firmware: it stops "
              "taking packets. The links behind it are only its victims."};
}

}  // namespace

constinit const Profile pause_storm{.precedence = 7, .advice = pause_storm_advice};

}  // namespace graylink::causes
