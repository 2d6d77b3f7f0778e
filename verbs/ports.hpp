#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "verbs/clock.hpp"
#include "verbs/nccl_settings.hpp"

struct ibv_context;  // NOLINT(readability-identifier-naming): libibverbs' name

// Finds the RDMA ports of this host, and how each can be probed.
namespace graylink::verbs {

// Ports can only probe others of the same network.
enum class Network { infiniband, ipv4, ipv6 };

// What decides the UDP source port of a datagram, and with it the path.
enum class Steering {
  none,        // InfiniBand: the subnet manager's tables do
  source_qp,   // Soft-RoCE hashes the sending QP's number
  flow_label,  // mlx5 and hns fold the address handle's flow label
  opaque,      // another driver: both are varied, but the port is unknown, so paths are not traced
  bond,        // mlx5 pins each QP to one member, which a traceroute may not leave by: as `opaque`
};

struct PortInfo {
  std::shared_ptr<ibv_context> context;
  std::string name;  // "mlx5_0", or "mlx4_0:2" on a device with several ports
  uint8_t number = 1;
  std::string problem;  // why it cannot be probed, and the remedy; empty if it can

  Network network = Network::ipv4;
  Steering steering = Steering::opaque;
  std::optional<NicClock> clock;
  uint32_t mtu = 0;
  std::string guid;
  uint16_t lid = 0;        // InfiniBand only
  uint16_t partition = 0;  // an index into its P_Keys
  uint32_t gid_index = 0;  // RoCE only, like the rest
  std::string ip;          // but an InfiniBand port that requires global routing has its GID here
  std::string interface;
  bool in_sysfs = false;
};

struct PortChoice {
  std::vector<std::string> devices;  // "DEVICE" or "DEVICE:PORT"; all if empty
  bool ipv6 = false;                 // otherwise IPv4 is preferred
  std::optional<uint32_t> gid_index;
  std::vector<std::string> excluded;  // shell patterns for the names of devices or ports
  NcclSettings nccl;                  // decides what the others leave open

  bool excludes(const std::string& name) const;
};

// The chosen ports, usable or not. Throws if one that was named does not exist.
std::vector<PortInfo> find_ports(const PortChoice& choice);

// Looks at ports that are in use, cheaply enough to do each second. For each it gives the reason
// that it must be closed, or an empty string. Some drivers cannot finish removing a device until
// every process has closed it.
std::vector<std::string> look_for_changes(std::span<const PortInfo* const> ports);

// Why a choice has left no port, and the remedy.
std::string explain_no_ports(const PortChoice& choice);

// Why this host has no RDMA device, and the remedy.
std::string explain_no_devices();

}  // namespace graylink::verbs
