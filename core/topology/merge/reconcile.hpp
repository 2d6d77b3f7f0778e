#pragma once

#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/topology/discovery.hpp"
#include "core/topology/fabric.hpp"
#include "core/topology/merge/difference.hpp"

namespace graylink {

// Adds what traceroutes show to a declared fabric: switch addresses, where only one switch can have
// answered, port names, and missing switches and cables. A NIC or a port that they show elsewhere
// is moved. Pass all of them, since stale ones are detected by majority. Node ids are kept; link
// ids may change.
std::vector<Difference> reconcile(Topology& fabric, std::span<const Trace> traces);

}  // namespace graylink
