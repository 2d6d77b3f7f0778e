#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "verbs/tracer/bpf/shared.h"

// Names for the kernel's numbers, as applications know them.
namespace graylink::tracer {

std::string verb_name(uint32_t verb);                 // "modify_qp", "rdma_connect"
std::string errno_name(uint32_t error);               // "EINVAL"; empty for 0
std::string state_name(uint32_t state);               // "RTS"
std::string object_name(uint32_t type);               // "QP"
std::string qp_type_name(uint32_t type);              // "RC"
std::string entry_point_name(uint32_t syscall_kind);  // "ib_uverbs_ioctl"
std::string format_bytes(uint64_t bytes);             // "64 KiB"

std::string signal_name(uint32_t signal);       // "SIGKILL"
std::string access_names(uint64_t flags);       // "IBV_ACCESS_LOCAL_WRITE|..."
std::string qp_attribute_names(uint64_t mask);  // "IBV_QP_STATE|..."
std::string gid_name(std::span<const uint8_t, 16> gid);
// The address or the LID of a QP's other end; empty if it has none.
std::string peer_name(const Object& qp);

inline std::string text_of(std::span<const char> field) {
  const std::string_view all(field.data(), field.size());
  return std::string(all.substr(0, all.find('\0')));
}

}  // namespace graylink::tracer
