#include "xdp/readiness.hpp"

#include "xdp/drop_counter.hpp"
#include "xdp/live_flows.hpp"

namespace graylink::xdp {

std::vector<Readiness> check_readiness() {
  return {
      try_sensor("mirror ports",
                 "`graylink flows --interface` reads a mirror port or Soft-RoCE; an RDMA NIC hides "
                 "its own RoCE from XDP",
                 [] { const LiveFlows flows({.max_flows = 1}); }),
      try_sensor("kernel drops", "`graylink drops` can trace where this kernel drops RoCE",
                 [] { const DropCounter counter; })};
}

}  // namespace graylink::xdp
