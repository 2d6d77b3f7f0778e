#pragma once

#include <string>

// Distinguishes pods' devices and addresses from this namespace's, without opening a device.
namespace graylink::verbs {

// Whether the device at this sysfs path is a virtual function whose interface is in another
// namespace, or is down and not yet assigned to a pod. Holding it open could block the pod's start
// or exit.
bool is_for_a_pod(const std::string& device_path);

// Whether an interface of this namespace has the address. A port's GIDs include its pods'.
bool is_own_address(const std::string& ip);

// Whether a device's interface is a bond, or a VLAN on one.
bool is_on_bond(const std::string& device, const std::string& interface);

}  // namespace graylink::verbs
