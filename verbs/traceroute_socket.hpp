#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace graylink::verbs {

// Everything in a flow's packets that a switch may hash.
struct FlowHeaders {
  std::string interface;
  std::string src;
  std::string dst;
  uint16_t sport = 0;
  uint8_t tclass = 0;
  uint32_t flow_label = 0;
  uint32_t src_qpn = 0;
  uint32_t dest_qpn = 0;
};

// A traceroute socket: sends packets with one RoCE flow's headers and a short TTL, and reads the
// ICMP replies.
class TracerouteSocket {
 public:
  struct Answer {
    std::string router;
    std::optional<uint8_t> ttl;  // of the packet that it answers, if the router quoted enough of it
    std::string port;            // that the packet came in by, if the router says
  };

  virtual ~TracerouteSocket() = default;
  virtual int fd() const = 0;  // reports POLLIN or POLLERR when there is an answer
  virtual void send(uint8_t ttl) = 0;
  virtual std::optional<Answer> receive() = 0;

  // Whether the far end has refused a datagram from the flow's port since the last call.
  virtual bool was_refused() { return false; }
};

// A plain UDP socket, which needs no privilege unless rp_filter is strict. Throws OsError.
std::unique_ptr<TracerouteSocket> open_traceroute_socket(const FlowHeaders& flow);

}  // namespace graylink::verbs
