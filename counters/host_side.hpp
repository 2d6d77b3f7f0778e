#pragma once

#include <map>
#include <string>

namespace graylink::counters {

// The path between a NIC and the GPUs, as settings to compare with other hosts': "pcie_errors",
// "acs", "iommu" and "gpudirect". `pci` is the NIC's folder in sysfs. What cannot be read is empty.
std::map<std::string, std::string> read_host_side(const std::string& sysfs, const std::string& pci);

}  // namespace graylink::counters
