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

// Sends packets that look like one RoCE flow's but expire on the way, and hears who answers.
class TraceSocket {
 public:
  struct Answer {
    std::string router;
    std::optional<uint8_t> ttl;  // of the packet that it answers, if the router quoted enough of it
    std::string port;            // that the packet came in by, if the router says
  };

  virtual ~TraceSocket() = default;
  virtual int fd() const = 0;  // reports POLLERR when there is an answer
  virtual void send(uint8_t ttl) = 0;
  virtual std::optional<Answer> receive() = 0;
};

// A plain UDP socket, which needs no privilege. Throws OsError.
std::unique_ptr<TraceSocket> open_trace_socket(const FlowHeaders& flow);

}  // namespace graylink::verbs
