#include "verbs/tracer/device_limits.hpp"

#include <memory>
#include <thread>

#include <infiniband/verbs.h>

namespace graylink::tracer {
namespace {

DeviceLimits query_limits(const std::string& name) {
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      ibv_get_device_list(nullptr), ibv_free_device_list);
  std::unique_ptr<ibv_context, decltype(&ibv_close_device)> context(nullptr, ibv_close_device);
  for (ibv_device** it = list.get(); it != nullptr && *it != nullptr; ++it) {
    if (name == ibv_get_device_name(*it)) context.reset(ibv_open_device(*it));
  }
  ibv_device_attr_ex extended{};
  ibv_port_attr port{};
  if (!context || ibv_query_device_ex(context.get(), nullptr, &extended) != 0 ||
      ibv_query_port(context.get(), 1, &port) != 0)
    return {};
  const ibv_device_attr& it = extended.orig_attr;
  return {{{"max_qp_wr", it.max_qp_wr},
           {"max_sge", it.max_sge},
           {"max_cqe", it.max_cqe},
           {"max_srq_wr", it.max_srq_wr},
           {"max_srq_sge", it.max_srq_sge},
           {"max_mr_size", it.max_mr_size},
           {"max_qp_rd_atom", it.max_qp_rd_atom},
           {"max_qp_init_rd_atom", it.max_qp_init_rd_atom},
           {"phys_port_cnt", it.phys_port_cnt},
           {"num_comp_vectors", context->num_comp_vectors},
           {"gid_tbl_len", port.gid_tbl_len},
           {"pkey_tbl_len", port.pkey_tbl_len}},
          (extended.odp_caps.general_caps & IBV_ODP_SUPPORT) == 0,
          port.link_layer == IBV_LINK_LAYER_ETHERNET &&
              context->device->transport_type == IBV_TRANSPORT_IB};
}

}  // namespace

void LimitsCache::ask(const std::string& device) {
  if (device.empty() || asked_.contains(device)) return;
  std::packaged_task task([device] { return query_limits(device); });
  asked_[device] = task.get_future();
  std::thread(std::move(task)).detach();
}

DeviceLimits LimitsCache::of(const std::string& device, std::chrono::milliseconds patience) {
  const auto asked = asked_.find(device);
  if (asked == asked_.end() || asked->second.wait_for(patience) != std::future_status::ready)
    return {};
  DeviceLimits limits = asked->second.get();
  if (limits.most.empty()) asked_.erase(asked);
  return limits;
}

}  // namespace graylink::tracer
