#include "verbs/tracer/names.hpp"

#include <cstring>

#include <arpa/inet.h>
#include <fmt/core.h>

#include "core/util/text.hpp"
#include "verbs/tracer/bpf/shared.h"

namespace graylink::tracer {
namespace {

// The word at `index` in a list of words, or the number where the list has none.
std::string word(std::string_view list, uint32_t index, std::string_view otherwise) {
  for (uint32_t i = 0; i < index && !list.empty(); ++i)
    list.remove_prefix(std::min(list.find(' '), list.size() - 1) + 1);
  list = list.substr(0, list.find(' '));
  return list.empty() || list == "-" ? fmt::format("{}{}", otherwise, index) : std::string(list);
}

std::string flag_names(std::string_view prefix, std::string_view list, uint64_t flags) {
  std::string names;
  for (uint32_t bit = 0; bit < 32; ++bit) {
    if ((flags >> bit & 1) != 0)
      names += fmt::format("{}{}{}", names.empty() ? "" : "|", prefix, word(list, bit, "BIT_"));
  }
  return names.empty() ? "0" : names;
}

constexpr std::string_view kCommands =
    "get_context query_device query_port alloc_pd dealloc_pd create_ah modify_ah query_ah "
    "destroy_ah reg_mr reg_smr rereg_mr query_mr dereg_mr alloc_mw bind_mw dealloc_mw "
    "create_comp_channel create_cq resize_cq destroy_cq poll_cq peek_cq req_notify_cq create_qp "
    "query_qp modify_qp destroy_qp post_send post_recv attach_mcast detach_mcast create_srq "
    "modify_srq query_srq destroy_srq post_srq_recv open_xrcd close_xrcd create_xsrq open_qp "
    "- - - - - - - - - create_flow destroy_flow create_wq modify_wq destroy_wq "
    "create_rwq_ind_table destroy_rwq_ind_table modify_cq";

constexpr std::string_view kCmCommands =
    "create_id destroy_id bind_ip resolve_ip resolve_route query_route connect listen accept "
    "reject disconnect init_qp_attr get_cm_event get_option set_option notify join_ip_multicast "
    "leave_multicast migrate_id query bind_addr resolve_addr join_multicast";

constexpr std::string_view kMethods =
    "info_handles query_context query_gid_table query_gid alloc_async_event advise_mr "
    "query_mr_info "
    "reg_dmabuf_mr reg_dm_mr alloc_dm free_dm driver_method other";

}  // namespace

std::string verb_name(uint32_t verb) {
  if (verb < kFirstCmVerb) return word(kCommands, verb, "command_");
  if (verb < kInfoHandles) return "rdma_" + word(kCmCommands, verb - kFirstCmVerb, "command_");
  return word(kMethods, verb - kInfoHandles, "method_");
}

std::string errno_name(uint32_t error) {
  if (error == 0) return "";
  const char* name = strerrorname_np(static_cast<int>(error));
  return name != nullptr ? name : fmt::format("E{}", error);
}

std::string state_name(uint32_t state) {
  return word("RESET INIT RTR RTS SQD SQE ERR", state, "state ");
}

std::string object_name(uint32_t type) {
  return word("- PD - CQ QP - - MR", type, "object ");
}

std::string qp_type_name(uint32_t type) {
  return word("SMI GSI RC UC UD - - - RAW_PACKET XRC_SEND XRC_RECV", type, "");
}

std::string entry_point_name(uint32_t syscall_kind) {
  return word("ib_uverbs_ioctl ib_uverbs_write ucma_write", syscall_kind, "");
}

std::string signal_name(uint32_t signal) {
  const char* name = sigabbrev_np(static_cast<int>(signal));
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string access_names(uint64_t flags) {
  return flag_names("IBV_ACCESS_",
                    "LOCAL_WRITE REMOTE_WRITE REMOTE_READ REMOTE_ATOMIC MW_BIND ZERO_BASED "
                    "ON_DEMAND HUGETLB FLUSH_GLOBAL FLUSH_PERSISTENT - - - - - - - - - - "
                    "RELAXED_ORDERING",
                    flags);
}

std::string qp_attribute_names(uint64_t mask) {
  return flag_names("IBV_QP_",
                    "STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV "
                    "PATH_MTU TIMEOUT RETRY_CNT RNR_RETRY RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH "
                    "MIN_RNR_TIMER SQ_PSN MAX_DEST_RD_ATOMIC PATH_MIG_STATE CAP DEST_QPN - - - - "
                    "RATE_LIMIT",
                    mask);
}

std::string gid_name(std::span<const uint8_t, 16> gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
  return canonical_ip(text.data()).value_or("");
}

std::string peer_name(const Object& qp) {
  if (qp.has_gid != 0) return gid_name(qp.peer_gid);
  return qp.peer_lid == 0 ? "" : fmt::format("LID {}", qp.peer_lid);
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  uint32_t unit = 0;
  while (bytes >> (10 * unit + 10) >= 1024) ++unit;
  const double size = static_cast<double>(bytes) / static_cast<double>(uint64_t{1024} << 10 * unit);
  return fmt::format("{:.4g} {}", size, word("KiB MiB GiB TiB PiB EiB", unit, ""));
}

}  // namespace graylink::tracer
