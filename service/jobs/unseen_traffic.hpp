#pragma once

#include <string>

namespace graylink::service {

constexpr const char* kBareDomainReason =
    "it has registered memory for QPs that the kernel does not list, as DEVX makes them";

// Why a process sends RDMA that neither the sampler nor the kernel's list shows, by the libraries
// that it has loaded. Empty if it has none of them, or if its /proc/PID/maps may not be read.
std::string unseen_transport_in(const std::string& maps_path);

}  // namespace graylink::service
