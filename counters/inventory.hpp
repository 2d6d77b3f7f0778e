#pragma once

#include "counters/totals.hpp"

// Finds out from sysfs what a device's ports are. It reads nothing that goes to firmware.
namespace graylink::counters {

std::vector<PortIdentity> inspect_device(const std::string& sysfs, const std::string& device);

struct Address {
  std::string ip;
  std::string interface;
  int gid_index = 0;
};

// The routable addresses among the GIDs of the port with this folder.
std::vector<Address> addresses_of(const std::string& port);

// Whether an interface that a GID names is in another network namespace.
bool is_elsewhere(const std::string& sysfs, const std::string& interface);

// Whether `sysfs` is the running kernel's, and not a copy.
bool is_live(const std::string& sysfs);

// Whether the interface of this name in `sysfs` is the one of that name in our network namespace.
bool is_reachable(const std::string& sysfs, const std::string& interface);

}  // namespace graylink::counters
