// Advanced Error Reporting counts errors on a NIC's PCIe link.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice pcie_errors_advice(const Finding& /*finding*/) {
  return {.host = "Reseat the card or the riser of {name}, and read the host's hardware log."};
}

}  // namespace

constinit const Profile pcie_errors{
    .precedence = 7, .predicate = "has PCIe errors", .advice = pcie_errors_advice};

}  // namespace graylink::causes
