#pragma once

#include <optional>

#include "verbs/ports.hpp"

namespace graylink::verbs {

// The entry of a port's P_Key table to send from, or nothing if no entry would reach its like.
// Limited members of a partition cannot hear each other, and on a fabric with tenants the first
// entry is often a limited membership of the default partition.
std::optional<uint16_t> partition_index(const PortInfo& port);

}  // namespace graylink::verbs
