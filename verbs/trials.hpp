#pragma once

#include <optional>

#include "verbs/endpoint.hpp"
#include "verbs/path_tracer.hpp"

// Tries what graylink assumes of a NIC, with a few packets from QPs of their own. Each gives
// nothing if it cannot tell. They throw OsError.
namespace graylink::verbs {

// Whether its stamps advance as fast as it says, against the CPU's clock. It takes 20 ms.
std::optional<bool> clock_keeps_time(const PortInfo& port);

// Whether its datagrams leave from the UDP port that a traceroute would use. A router that is sent
// one refuses it, and the refusal reaches only a socket on the port that it really had.
std::optional<bool> source_port_is_known(const PortInfo& port, const std::string& router,
                                         const PathTracer::OpenSocket& open_socket);

// The traffic class that a datagram has when it arrives.
std::optional<uint8_t> class_on_arrival(const PortInfo& from, const PortInfo& to,
                                        ServiceClass service);

}  // namespace graylink::verbs
