#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "verbs/traceroute_socket.hpp"

// A host with several rails has no route to most switches through the rail that their answers come
// in by, so a strict rp_filter drops those. A packet socket sees them first.
namespace graylink::verbs {

// An ICMP error about a datagram of a flow.
struct IcmpError {
  enum class Kind { expired, refused, other };

  Kind kind = Kind::other;
  std::string sender;
  std::vector<uint8_t> quoted;  // from the datagram's payload on
  size_t quoted_bytes = 0;      // before any extensions; 0 if it does not say
};

bool has_strict_rp_filter(const FlowHeaders& flow);

// None without CAP_NET_RAW.
Fd open_icmp_tap(const FlowHeaders& flow);

std::optional<IcmpError> read_icmp_tap(int fd);

}  // namespace graylink::verbs
