#pragma once

#include <string>
#include <string_view>

// What the names of devices and ports give away.
namespace graylink {

// "gpu1" for "GPU1.cluster.example". An address stays whole.
std::string short_name(std::string_view name);

// Evidence, as Cabling counts it, from a device's name or role, and from the name of its port.
int switchness_of_name(std::string_view name);
int switchness_of_port(std::string_view port);

// Whether this is what Linux calls an RDMA device, such as mlx5_0.
bool is_rdma_device(std::string_view name);

// A port's name without its spelling: Ethernet1/1, Eth1/1 and e1-1 are one port.
struct PortKey {
  std::string scheme;  // ports of two schemes, such as swp1 and Ethernet0, cannot be compared
  std::string number;

  PortKey() = default;
  explicit PortKey(std::string_view port);

  bool empty() const { return scheme.empty() && number.empty(); }
  std::string text() const { return scheme + " " + number; }
  bool operator==(const PortKey&) const = default;
};

// "eth" for gpu1/eth0 or eth1. One NIC may have a name in each scheme, but not two in one.
std::string scheme_of_nic(std::string_view name);

}  // namespace graylink
