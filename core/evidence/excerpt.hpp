#pragma once

#include <span>

#include "core/evidence/placement.hpp"
#include "core/evidence/window.hpp"

// A part of a fabric's flows, for a search that would take too long on all of them.
namespace graylink {

// The flows with an end under the leaves that have the largest shares of `troubled`, a leaf at a
// time until there are `enough`. Choosing by their ends says nothing of their paths.
std::vector<uint32_t> flows_around(const Window& window, std::span<const uint32_t> troubled,
                                   size_t enough);

// A table of just these flows. It has no agents, as it holds too little to tell a silent one.
FlowTable excerpt_of(const FlowTable& whole, std::span<const uint32_t> flows, Traces traces);

}  // namespace graylink
