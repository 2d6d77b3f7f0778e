#include "service/jobs/kernel_qps.hpp"

#include <map>
#include <utility>

#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "base/netlink.hpp"
#include "base/os_error.hpp"
#include "base/process.hpp"

namespace graylink::service {
namespace {

using netlink::Attributes;
using netlink::Request;

Request dump(rdma_nldev_command command) {
  return {static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)), Request::Scope::dump};
}

class KernelLister {
 public:
  KernelList list() {
    std::map<uint32_t, std::string> devices;
    Request request = dump(RDMA_NLDEV_CMD_GET);
    std::ignore = socket_.ask(request, [&](const Attributes& device) {
      if (const auto index = device.number<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX))
        devices[*index] = device.text(RDMA_NLDEV_ATTR_DEV_NAME);
    });
    for (const auto& device : devices) {
      used_domains_.clear();
      // It fails for a device that has just gone, and at a QP that its driver cannot query.
      request = dump(RDMA_NLDEV_CMD_RES_QP_GET);
      if (socket_.ask(request.put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, device.first),
                      [&](const Attributes& it) { add_qps(it, device.second); }) != 0)
        continue;
      request = dump(RDMA_NLDEV_CMD_RES_PD_GET);
      std::ignore = socket_.ask(request.put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, device.first),
                                [&](const Attributes& it) { add_domains(it, device.second); });
    }
    return std::move(list_);
  }

 private:
  uint32_t process_of(uint32_t thread) {
    const auto [known, is_new] = processes_.try_emplace(thread);
    if (is_new) known->second = process_of_thread(thread);
    return known->second;
  }

  void add_qps(const Attributes& reply, const std::string& device) {
    for (const Attributes& qp :
         reply.nest(RDMA_NLDEV_ATTR_RES_QP).nests(RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
      ++list_.queried;
      used_domains_.insert(qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN));
      const auto thread = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_PID);
      const auto qpn = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN);
      const auto remote_qpn = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN);
      const uint8_t state = qp.number<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE).value_or(IBV_QPS_RESET);
      if (!thread || !qpn || !remote_qpn || (state != IBV_QPS_RTR && state != IBV_QPS_RTS))
        continue;
      const uint32_t port = qp.number<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(1);
      list_.qps.push_back({port > 1 ? fmt::format("{}:{}", device, port) : device,
                           process_of(*thread), *qpn, *remote_qpn});
    }
  }

  void add_domains(const Attributes& reply, const std::string& device) {
    for (const Attributes& domain :
         reply.nest(RDMA_NLDEV_ATTR_RES_PD).nests(RDMA_NLDEV_ATTR_RES_PD_ENTRY)) {
      const auto thread = domain.number<uint32_t>(RDMA_NLDEV_ATTR_RES_PID);
      const auto number = domain.number<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN);
      if (thread && number && !used_domains_.contains(number) &&
          domain.number<uint64_t>(RDMA_NLDEV_ATTR_RES_USECNT) > 0U)
        list_.bare_domains.insert({device, process_of(*thread), *number});
    }
  }

  netlink::Socket socket_{NETLINK_RDMA};
  KernelList list_;
  std::map<uint32_t, uint32_t> processes_;  // by thread
  std::set<std::optional<uint32_t>> used_domains_;
};

}  // namespace

KernelList list_kernel_qps() {
  try {
    return KernelLister().list();
  } catch (const OsError&) {
    return {};
  }
}

std::optional<KernelList> KernelWatcher::poll(double now, bool waits) {
  if (!pending_.valid() && now >= next_.value_or(now)) {
    pending_ = std::async(waits ? std::launch::deferred : std::launch::async, list_);
    began_ = now;
  }
  if (!pending_.valid() ||
      pending_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout)
    return std::nullopt;
  KernelList list = pending_.get();
  next_ = began_ + std::max(kLeastSeconds, static_cast<double>(list.queried) / kQueriesPerSecond);
  const std::set<KernelDomain> before = std::exchange(were_bare_, list.bare_domains);
  std::erase_if(list.bare_domains, [&](const KernelDomain& it) { return !before.contains(it); });
  return list;
}

}  // namespace graylink::service
