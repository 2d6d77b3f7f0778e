#include "verbs/tracer/broken_rules.hpp"

#include <array>
#include <cerrno>

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include "verbs/tracer/arguments.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

struct Limit {
  std::string_view argument;
  std::string_view name;
  bool is_of_an_index = false;  // which must be less than it
};

constexpr std::array kLimits{Limit{"max_send_wr", "max_qp_wr"},
                             Limit{"max_recv_wr", "max_qp_wr"},
                             Limit{"max_send_sge", "max_sge"},
                             Limit{"max_recv_sge", "max_sge"},
                             Limit{"cqe", "max_cqe"},
                             Limit{"max_wr", "max_srq_wr"},
                             Limit{"max_sge", "max_srq_sge"},
                             Limit{"length", "max_mr_size"},
                             Limit{"max_rd_atomic", "max_qp_init_rd_atom"},
                             Limit{"max_dest_rd_atomic", "max_qp_rd_atom"},
                             Limit{"port_num", "phys_port_cnt"},
                             Limit{"ah_attr.port_num", "phys_port_cnt"},
                             Limit{"comp_vector", "num_comp_vectors", true},
                             Limit{"sgid_index", "gid_tbl_len", true},
                             Limit{"gid_index", "gid_tbl_len", true},
                             Limit{"pkey_index", "pkey_tbl_len", true}};

// No device states this limit, and none is known to have a lower one.
constexpr uint64_t kSafeInlineBytes = 32;

struct MaskRule {
  uint32_t required = 0;
  uint32_t optional = 0;
};

// From the InfiniBand specification's table, for the changes that programs make.
std::optional<MaskRule> attributes_for(uint32_t type, uint32_t from, uint32_t to) {
  if (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD) return std::nullopt;
  const auto if_reliable = [&](uint32_t bits) { return type == IBV_QPT_RC ? bits : 0; };
  const auto if_connected = [&](uint32_t bits) { return type == IBV_QPT_UD ? 0 : bits; };
  const uint32_t rights = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  const uint32_t initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights;
  const uint32_t running = IBV_QP_CUR_STATE | rights | if_reliable(IBV_QP_MIN_RNR_TIMER) |
                           if_connected(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
  if (to == kReset || to == kErr) return MaskRule{};
  if (to == kInit) return from == kReset ? MaskRule{initial} : MaskRule{0, initial};
  if (to == kRtr) {
    return MaskRule{if_connected(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                        if_reliable(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
                    IBV_QP_PKEY_INDEX | rights | if_connected(IBV_QP_ALT_PATH)};
  }
  if (to == kRts && from == kRtr) {
    return MaskRule{IBV_QP_SQ_PSN | if_reliable(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                                IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
                    running};
  }
  if (to == kRts && from != kSqe) return MaskRule{0, running};
  if (to == kSqd && from == kRts) return MaskRule{0, IBV_QP_EN_SQD_ASYNC_NOTIFY};
  return std::nullopt;
}

Explanation mistake(std::string cause, std::string next_step) {
  return {"", Blame::application, std::move(cause), std::move(next_step)};
}

std::optional<Explanation> broken_limit(const Arguments& arguments, const DeviceLimits& device) {
  std::vector<std::string> broken;
  for (const auto& [argument, name, is_of_an_index] : kLimits) {
    const std::optional<uint64_t> value = arguments[argument];
    const auto most = device.most.find(name);
    if (!value || most == device.most.end() || *value < most->second + (is_of_an_index ? 0 : 1))
      continue;
    broken.push_back(
        fmt::format("{} is {}, and the device's {} is {}.", argument, *value, name, most->second));
  }
  if (broken.empty()) return std::nullopt;
  return mistake(fmt::format("{}", fmt::join(broken, " ")),
                 "Stay within what ibv_query_device reports, which `ibv_devinfo -v` prints.");
}

std::optional<Explanation> broken_region_rule(const Arguments& arguments, const FailedCall& call) {
  const uint64_t access = arguments["access"].value_or(0);
  const uint64_t writes = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
  if (call.failure.event.call.error == EFAULT) {
    return mistake(
        fmt::format("Some of the {} at {:#x} are not mapped{}, or are not of a kind that can be "
                    "pinned.",
                    format_bytes(arguments["length"].value_or(0)), arguments["addr"].value_or(0),
                    (access & IBV_ACCESS_LOCAL_WRITE) != 0 ? ", are read-only" : ""),
        "Check the address and the length. GPU memory needs nvidia-peermem or dma-buf.");
  }
  if (writes != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return mistake(access_names(writes) + " needs IBV_ACCESS_LOCAL_WRITE as well.",
                   "Add IBV_ACCESS_LOCAL_WRITE.");
  }
  if ((access & IBV_ACCESS_ON_DEMAND) != 0 && call.limits.lacks_odp) {
    return mistake("IBV_ACCESS_ON_DEMAND needs on-demand paging, which this device lacks.",
                   "Leave the flag out where ibv_query_device_ex gives no IBV_ODP_SUPPORT.");
  }
  return std::nullopt;
}

}  // namespace

std::optional<Explanation> broken_rule(const FailedCall& call) {
  const uint32_t error = call.failure.event.call.error;
  if (error != EINVAL && error != ENOMEM && error != EOPNOTSUPP && error != EFAULT)
    return std::nullopt;
  const Arguments arguments(call.failure);
  if (arguments["access"] && error != ENOMEM) {
    if (auto found = broken_region_rule(arguments, call)) return found;
  }
  if (auto found = broken_limit(arguments, call.limits)) return found;
  if (error != EINVAL) return std::nullopt;
  if (arguments["is_global"] == 0 && call.limits.is_roce) {
    return mistake("is_global is 0, and RoCE has no LIDs: each address needs a GID.",
                   "Set ah_attr.is_global, grh.dgid and grh.sgid_index.");
  }
  if (arguments["port_num"] == 0 || arguments["ah_attr.port_num"] == 0)
    return mistake("port_num is 0, and ports count from 1.", "Set port_num, also in ah_attr.");
  if (arguments["cqe"] == 0) return mistake("cqe is 0.", "Give a CQ at least one entry.");
  const uint64_t inline_bytes = arguments["max_inline_data"].value_or(0);
  if (inline_bytes <= kSafeInlineBytes || call.limits.most.empty()) return std::nullopt;
  return mistake(fmt::format("max_inline_data is {}, which is probably too much. The device does "
                             "not state that limit, and the other capacities are within theirs.",
                             inline_bytes),
                 "Halve max_inline_data until the call succeeds.");
}

std::optional<Explanation> wrong_attributes(uint32_t type, uint32_t from, uint32_t to,
                                            uint32_t mask) {
  const std::optional<MaskRule> wanted = attributes_for(type, from, to);
  if (!wanted) return std::nullopt;
  const uint32_t missing = wanted->required & ~mask;
  const uint32_t surplus = mask & ~(wanted->required | wanted->optional | IBV_QP_STATE);
  if (missing == 0 && surplus == 0) return std::nullopt;
  std::vector<std::string> faults;
  if (missing != 0) faults.push_back("needs " + qp_attribute_names(missing));
  if (surplus != 0) faults.push_back("does not take " + qp_attribute_names(surplus));
  return Explanation{"illegal_transition", Blame::application,
                     fmt::format("The change of this {} QP from {} to {} {}.", qp_type_name(type),
                                 state_name(from), state_name(to), fmt::join(faults, ", and ")),
                     "Correct attr_mask; `man ibv_modify_qp` has the table."};
}

}  // namespace graylink::tracer
