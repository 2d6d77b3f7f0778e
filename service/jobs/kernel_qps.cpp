#include "service/jobs/kernel_qps.hpp"

#include <map>

#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "base/netlink.hpp"
#include "base/os_error.hpp"

namespace graylink::service {
namespace {

using netlink::Attributes;
using netlink::Request;

Request dump(rdma_nldev_command command) {
  return {static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)), Request::Scope::dump};
}

void add_qps(const Attributes& reply, const std::string& device, std::vector<KernelQp>& qps) {
  for (const Attributes& qp :
       reply.nest(RDMA_NLDEV_ATTR_RES_QP).nests(RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
    const auto pid = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_PID);
    const auto qpn = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN);
    const auto remote_qpn = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN);
    const uint8_t state = qp.number<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE).value_or(IBV_QPS_RESET);
    if (!pid || !qpn || !remote_qpn || (state != IBV_QPS_RTR && state != IBV_QPS_RTS)) continue;
    const uint32_t port = qp.number<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(1);
    qps.push_back(
        {port > 1 ? fmt::format("{}:{}", device, port) : device, *pid, *qpn, *remote_qpn});
  }
}

}  // namespace

std::vector<KernelQp> list_kernel_qps() {
  std::vector<KernelQp> qps;
  try {
    netlink::Socket socket(NETLINK_RDMA);
    std::map<uint32_t, std::string> devices;
    Request request = dump(RDMA_NLDEV_CMD_GET);
    std::ignore = socket.ask(request, [&](const Attributes& device) {
      if (const auto index = device.number<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX))
        devices[*index] = device.text(RDMA_NLDEV_ATTR_DEV_NAME);
    });
    for (const auto& device : devices) {
      request = dump(RDMA_NLDEV_CMD_RES_QP_GET);
      // It fails for a device that has just gone, which then has no QPs.
      std::ignore = socket.ask(request.put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, device.first),
                               [&](const Attributes& it) { add_qps(it, device.second, qps); });
    }
  } catch (const OsError&) {
    return {};
  }
  return qps;
}

}  // namespace graylink::service
