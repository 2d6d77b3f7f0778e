#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "verbs/ports.hpp"

namespace graylink::verbs {

// Where to send a datagram.
struct Peer {
  std::string ip;    // RoCE, or the GID of an InfiniBand port that requires global routing
  uint16_t lid = 0;  // InfiniBand
  uint32_t qpn = 0;
  // Chosen at random each time that a prober starts. It answers only probes that carry this key.
  uint64_t key = 0;

  auto operator<=>(const Peer&) const = default;
};

// Selects the switch queues that datagrams use.
struct ServiceClass {
  uint8_t tclass = 0;  // the IP traffic class: DSCP and ECN
  uint8_t sl = 0;      // the InfiniBand service level, or the VLAN priority

  auto operator<=>(const ServiceClass&) const = default;
};

// The class that a host's jobs use, and what says so.
struct ClassHint {
  ServiceClass service;
  std::string source;
  bool is_of_qps = false;  // or else of NCCL's settings

  auto operator<=>(const ClassHint&) const = default;
};

std::optional<ClassHint> class_in(const NcclSettings& nccl);

// "traffic class 106 and service level 3, from /etc/nccl.conf"
std::string describe(const ClassHint& hint);

// What the others must know about a prober to probe it.
struct Endpoint {
  std::string device;
  std::string guid;
  Network network = Network::ipv4;
  Peer address;
  uint32_t mtu = 0;
  // Each port slot's UDP source port, or 0 where it is unknown. Port slots take different paths.
  std::vector<uint16_t> port_slots;

  bool operator==(const Endpoint&) const = default;
};

// One flow of probes to send.
struct ProbeTask {
  uint32_t id = 0;  // below 2^31, and never used again for another flow of the same prober
  std::string src;  // the names to put in its observations
  std::string dst;
  Peer peer;
  ServiceClass service;
  uint16_t port_slot = 0;
  uint16_t return_slot = 0;
  std::optional<uint16_t> return_sport;
  uint32_t large_size = 0;
  float extra_rate = 0;  // probes a second on top of its share, for Prober::kMaxBoostTime at most
  bool extra_trains = false;  // half of those packets go as trains
  float trace_gap_s = 0;      // the least time between two traces of one flow from this port
};

}  // namespace graylink::verbs
