#pragma once

#include <string>

// Tells what belongs to a pod from what belongs to this network namespace, without opening it.
namespace graylink::verbs {

// Whether the device at this path in sysfs is a virtual function whose interface is in another
// namespace, or is down and so waits for a pod. Holding it open could hold up the pod.
bool is_for_a_pod(const std::string& device_path);

// Whether an interface of this namespace has the address. A port's GIDs include its pods'.
bool is_own_address(const std::string& ip);

}  // namespace graylink::verbs
