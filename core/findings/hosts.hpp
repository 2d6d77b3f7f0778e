#pragma once

#include <vector>

#include "core/findings/cases.hpp"

// Findings about hosts that need no search.
namespace graylink {

// Hosts that take far longer than the others to answer a probe or to wake for their own.
std::vector<Case> slow_hosts(const Window& window);

std::vector<Case> silent_hosts(const Window& window);
Case absent_host(const AbsenceRecord& absence);
Case isolated_nic(const Topology& fabric, NodeId nic);

}  // namespace graylink
