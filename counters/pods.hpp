#pragma once

#include "counters/totals.hpp"

// Finds the functions and addresses that pods have on a physical port. It only reads sysfs: no
// device is opened and no namespace is entered.
namespace graylink::counters {

// A function that is hidden in a pod's namespace is looked up in the sysfs of one of its processes,
// in the /proc beside `sysfs`. That takes CAP_SYS_PTRACE.
Pods find_pods(const std::string& sysfs, const PortIdentity& port);

bool has_virtual_functions(const std::string& sysfs);

}  // namespace graylink::counters
