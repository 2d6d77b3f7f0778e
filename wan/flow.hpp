#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "wan/address.hpp"

namespace graylink::wan {

// What the kernel saw at one end. Processes with the same names are summed.
struct Flow {
  enum class Kind : uint8_t { tcp, udp, nfs, resent };

  Kind kind = Kind::tcp;
  bool passive = false;  // this end accepted the connection, or received the datagrams
  bool in_kernel = false;
  bool superseded = false;  // the NFS recorder has the bytes of this socket
  Address local;            // zeros if it is unknown
  Address remote;
  uint16_t port = 0;  // of the passive end
  std::string user;
  std::string program;
  std::string workflow;
  std::string server;  // NFS only, as are the next two
  std::string mount;
  std::string file;

  auto operator<=>(const Flow&) const = default;
};

struct FlowCounts {
  uint64_t sent = 0;
  uint64_t received = 0;
  // Of TCP's sends.
  double segments = 0;
  double rtt_us_by_segments = 0;
  double least_rtt_us = 0;

  FlowCounts& operator+=(const FlowCounts& more) {
    sent += more.sent;
    received += more.received;
    segments += more.segments;
    rtt_us_by_segments += more.rtt_us_by_segments;
    if (least_rtt_us == 0 || (more.least_rtt_us > 0 && more.least_rtt_us < least_rtt_us)) {
      least_rtt_us = more.least_rtt_us;
    }
    return *this;
  }
};

using Flows = std::map<Flow, FlowCounts>;

}  // namespace graylink::wan
