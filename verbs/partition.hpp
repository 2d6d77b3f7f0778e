#pragma once

#include <optional>

#include "verbs/ports.hpp"

namespace graylink::verbs {

// The index in a port's P_Key table to send from, or nothing if it has no full membership. Limited
// members of a partition cannot talk to each other, and on a multi-tenant fabric the first entry is
// often a limited membership of the default partition. It is `wanted` if that is a full one.
std::optional<uint16_t> partition_index(const PortInfo& port, std::optional<uint32_t> wanted);

}  // namespace graylink::verbs
