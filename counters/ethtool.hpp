#pragma once

#include "counters/reader.hpp"

// What `ethtool -S`, `ethtool -I --show-fec` and `ethtool -m` show.
namespace graylink::counters {

// By ioctl, because netlink does not offer a driver's own statistics.
std::unique_ptr<Reader> ethtool_statistics_reader(std::string interface, bool per_queue);

std::unique_ptr<Reader> fec_reader(std::string interface);

// Needs CAP_NET_ADMIN.
std::unique_ptr<Reader> module_reader(std::string interface);

}  // namespace graylink::counters
