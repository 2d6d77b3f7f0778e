#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace graylink::service {

struct KernelQp {
  std::string device;  // as HostPorts names it
  uint32_t pid = 0;
  uint32_t qpn = 0;
  uint32_t remote_qpn = 0;
};

// The connected QPs of user processes, as `rdma resource show qp` has them. Empty on a kernel
// without RDMA.
std::vector<KernelQp> list_kernel_qps();

}  // namespace graylink::service
