#include "verbs/tracer/arguments.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <netdb.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_cm.h>

#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

// An extended command lacks the pointer to its response with which the plain one begins.
template <class Request>
Request request_in(const RawArguments& raw) {
  Request request{};
  size_t missing = 0;
  if constexpr (requires { request.response; })
    missing = raw.is_extended != 0 ? sizeof request.response : 0;
  std::memcpy(reinterpret_cast<char*>(&request) + missing, raw.words,
              std::min(sizeof request - missing, sizeof raw.words));
  return request;
}

std::string in_hex(uint64_t value) {
  return fmt::format("{:#x}", value);
}

std::string as_qp_type(uint64_t type) {
  return "IBV_QPT_" + qp_type_name(static_cast<uint32_t>(type));
}

std::string as_qp_state(uint64_t state) {
  return "IBV_QPS_" + state_name(static_cast<uint32_t>(state));
}

std::string as_mtu(uint64_t mtu) {
  return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? fmt::format("IBV_MTU_{}", 128 << mtu)
                                                   : std::to_string(mtu);
}

std::string socket_name(const auto& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host.data(),
                  host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return "none";
  return fmt::format(fmt::runtime(std::strchr(host.data(), ':') != nullptr ? "[{}]:{}" : "{}:{}"),
                     host.data(), port.data());
}

}  // namespace

Arguments::Arguments(const Failure& failure) {
  const uint32_t verb = failure.event.call.verb;
  const Object& request = failure.event.request;
  if (request.has_handle != 0) add("handle", request.handle);
  if (failure.syscall_kind == kCmSyscall) {
    add_cm_command(verb, failure.arguments);
  } else if (failure.arguments.is_method != 0) {
    add_method(verb, failure.arguments);
  } else {
    add_command(verb, failure.arguments);
  }
}

std::optional<uint64_t> Arguments::operator[](std::string_view name) const {
  const auto found = std::ranges::find(all_, name, &Argument::name);
  return found == all_.end() ? std::nullopt : std::optional(found->value);
}

std::string Arguments::text() const {
  std::string text;
  for (const Argument& it : all_)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", it.name, it.text);
  return text;
}

void Arguments::add(std::string_view name, uint64_t value, Format format) {
  all_.push_back({name, value, format != nullptr ? format(value) : std::to_string(value)});
}

void Arguments::add_capacities(const auto& request) {
  add("max_send_wr", request.max_send_wr);
  add("max_recv_wr", request.max_recv_wr);
  add("max_send_sge", request.max_send_sge);
  add("max_recv_sge", request.max_recv_sge);
  add("max_inline_data", request.max_inline_data);
}

void Arguments::add_path(const auto& route, uint32_t dlid, uint32_t is_global, uint32_t port) {
  add("ah_attr.port_num", port);
  add("dlid", dlid);
  add("is_global", is_global);
  if (is_global == 0) return;
  all_.push_back({"dgid", 0, gid_name(route.dgid)});
  add("sgid_index", route.sgid_index);
  add("hop_limit", route.hop_limit);
  add("traffic_class", route.traffic_class);
}

void Arguments::add_modify_qp(const RawArguments& raw) {
  const auto it = request_in<ib_uverbs_modify_qp>(raw);
  const auto add_if = [&](uint32_t bit, std::string_view name, uint64_t value,
                          Format format = nullptr) {
    if ((it.attr_mask & bit) != 0) add(name, value, format);
  };
  add("attr_mask", it.attr_mask, qp_attribute_names);
  add_if(IBV_QP_STATE, "qp_state", it.qp_state, as_qp_state);
  add_if(IBV_QP_CUR_STATE, "cur_qp_state", it.cur_qp_state, as_qp_state);
  add_if(IBV_QP_ACCESS_FLAGS, "qp_access_flags", it.qp_access_flags, access_names);
  add_if(IBV_QP_PKEY_INDEX, "pkey_index", it.pkey_index);
  add_if(IBV_QP_PORT, "port_num", it.port_num);
  add_if(IBV_QP_QKEY, "qkey", it.qkey, in_hex);
  add_if(IBV_QP_PATH_MTU, "path_mtu", it.path_mtu, as_mtu);
  add_if(IBV_QP_DEST_QPN, "dest_qp_num", it.dest_qp_num);
  add_if(IBV_QP_TIMEOUT, "timeout", it.timeout);
  add_if(IBV_QP_RETRY_CNT, "retry_cnt", it.retry_cnt);
  add_if(IBV_QP_RNR_RETRY, "rnr_retry", it.rnr_retry);
  add_if(IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", it.min_rnr_timer);
  add_if(IBV_QP_RQ_PSN, "rq_psn", it.rq_psn);
  add_if(IBV_QP_SQ_PSN, "sq_psn", it.sq_psn);
  add_if(IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", it.max_rd_atomic);
  add_if(IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", it.max_dest_rd_atomic);
  if ((it.attr_mask & IBV_QP_AV) != 0)
    add_path(it.dest, it.dest.dlid, it.dest.is_global, it.dest.port_num);
}

void Arguments::add_command(uint32_t verb, const RawArguments& raw) {
  const auto add_region = [&](const auto& it) {
    add("addr", it.start, in_hex);
    add("length", it.length);
    add("access", it.access_flags, access_names);
  };
  const auto add_queue = [&](const auto& it) {
    add("max_wr", it.max_wr);
    add("srq_limit", it.srq_limit);
  };
  if (verb == kModifyQp) {
    add_modify_qp(raw);
  } else if (verb == kRegMr) {
    add_region(request_in<ib_uverbs_reg_mr>(raw));
  } else if (verb == kReregMr) {
    add_region(request_in<ib_uverbs_rereg_mr>(raw));
  } else if (verb == kCreateQp) {
    add("qp_type", request_in<ib_uverbs_create_qp>(raw).qp_type, as_qp_type);
    add_capacities(request_in<ib_uverbs_create_qp>(raw));
  } else if (verb == kCreateCq) {
    add("cqe", request_in<ib_uverbs_create_cq>(raw).cqe);
    add("comp_vector", request_in<ib_uverbs_create_cq>(raw).comp_vector);
  } else if (verb == kResizeCq) {
    add("cqe", request_in<ib_uverbs_resize_cq>(raw).cqe);
  } else if (verb == kCreateSrq) {
    add_queue(request_in<ib_uverbs_create_srq>(raw));
    add("max_sge", request_in<ib_uverbs_create_srq>(raw).max_sge);
  } else if (verb == kModifySrq) {
    add_queue(request_in<ib_uverbs_modify_srq>(raw));
  } else if (verb == kQueryPort) {
    add("port_num", request_in<ib_uverbs_query_port>(raw).port_num);
  } else if (verb == kQueryQp) {
    add("attr_mask", request_in<ib_uverbs_query_qp>(raw).attr_mask, qp_attribute_names);
  } else if (verb == kAllocMw) {
    add("type", request_in<ib_uverbs_alloc_mw>(raw).mw_type);
  } else if (verb == kCreateAh) {
    const ib_uverbs_ah_attr path = request_in<ib_uverbs_create_ah>(raw).attr;
    add_path(path.grh, path.dlid, path.is_global, path.port_num);
  } else if (verb == kAttachMcast || verb == kDetachMcast) {
    const auto group = request_in<ib_uverbs_attach_mcast>(raw);
    all_.push_back({"gid", 0, gid_name(group.gid)});
    add("lid", group.mlid);
  }
}

void Arguments::add_cm_command(uint32_t verb, const RawArguments& raw) {
  const auto add_ends = [&](const auto& it) {
    all_.push_back({"src_addr", 0, socket_name(it.src_addr)});
    all_.push_back({"dst_addr", 0, socket_name(it.dst_addr)});
    add("timeout_ms", it.timeout_ms);
  };
  if (verb == kCmBind) {
    all_.push_back({"addr", 0, socket_name(request_in<rdma_ucm_bind>(raw).addr)});
  } else if (verb == kCmBindIp) {
    all_.push_back({"addr", 0, socket_name(request_in<rdma_ucm_bind_ip>(raw).addr)});
  } else if (verb == kCmResolveAddr) {
    add_ends(request_in<rdma_ucm_resolve_addr>(raw));
  } else if (verb == kCmResolveIp) {
    add_ends(request_in<rdma_ucm_resolve_ip>(raw));
  } else if (verb == kCmListen) {
    add("backlog", request_in<rdma_ucm_listen>(raw).backlog);
  } else if (verb == kCmConnect) {
    const rdma_ucm_conn_param it = request_in<rdma_ucm_connect>(raw).conn_param;
    add("private_data_len", it.private_data_len);
    add("responder_resources", it.responder_resources);
    add("initiator_depth", it.initiator_depth);
    add("retry_count", it.retry_count);
    add("rnr_retry_count", it.rnr_retry_count);
  }
}

void Arguments::add_method(uint32_t verb, const RawArguments& raw) {
  const auto add_word = [&](std::string_view name, size_t id, Format format = nullptr) {
    add(name, static_cast<uint32_t>(raw.values[id]), format);
  };
  if (verb == kCreateQp) {
    add_word("qp_type", UVERBS_ATTR_CREATE_QP_TYPE, as_qp_type);
    add_capacities(request_in<ib_uverbs_qp_cap>(raw));
  } else if (verb == kCreateCq) {
    add_word("cqe", UVERBS_ATTR_CREATE_CQ_CQE);
    add_word("comp_vector", UVERBS_ATTR_CREATE_CQ_COMP_VECTOR);
    add_word("flags", UVERBS_ATTR_CREATE_CQ_FLAGS, in_hex);
  } else if (verb == kCreateSrq) {
    add_word("max_wr", UVERBS_ATTR_CREATE_SRQ_MAX_WR);
    add_word("srq_limit", UVERBS_ATTR_CREATE_SRQ_LIMIT);
    add_word("max_sge", UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
  } else if (verb == kQueryPort) {
    add_word("port_num", UVERBS_ATTR_QUERY_PORT_PORT_NUM);
  } else if (verb == kQueryGid) {
    add_word("port_num", UVERBS_ATTR_QUERY_GID_ENTRY_PORT);
    add_word("gid_index", UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  } else if (verb == kRegDmabufMr) {
    add_word("fd", UVERBS_ATTR_REG_DMABUF_MR_FD);
    add("offset", raw.values[UVERBS_ATTR_REG_DMABUF_MR_OFFSET], in_hex);
    add("length", raw.values[UVERBS_ATTR_REG_DMABUF_MR_LENGTH]);
    add("iova", raw.values[UVERBS_ATTR_REG_DMABUF_MR_IOVA], in_hex);
    add_word("access", UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, access_names);
  } else if (verb == kAllocDm) {
    add("length", raw.values[UVERBS_ATTR_ALLOC_DM_LENGTH]);
  } else if (verb == kAdviseMr) {
    add_word("advice", UVERBS_ATTR_ADVISE_MR_ADVICE);
  }
}

}  // namespace graylink::tracer
