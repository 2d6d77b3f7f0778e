#pragma once

#include <vector>

#include "core/evidence/drift_log.hpp"
#include "core/evidence/window.hpp"
#include "core/findings/counters/ports.hpp"

// What settings, transfers and a baseline add to a verdict.
namespace graylink::drift {

// The node that a NIC's own account of itself stands for.
std::optional<NodeId> find_nic(const Topology& fabric, const NicIdentity& nic);

// A NIC with too small an MTU is a clue. Other odd settings, and ports with no address, are notes.
void add_settings(const Evidence& evidence, const Topology& fabric, std::vector<Finding>& clues,
                  std::vector<std::string>& notes);

// Adds to each finding what is odd about its NICs, and what changed shortly before it began.
void explain(const Evidence& evidence, const Timeline& timeline, Verdict& verdict);

// The links and NICs that carry less than their siblings, or than was expected.
void add_shortfalls(const Evidence& evidence, const Ports& ports, std::vector<Finding>& clues,
                    std::vector<std::string>& notes);

// The records by which later evidence is compared with this. None if it has nothing to compare.
std::vector<Record> baseline_of(const Evidence& evidence, const Topology& declared);

// Adds what no link stands out for: all of them are slower than in the baseline, or than expected.
void compare_whole(const Evidence& evidence, const Window& whole, Verdict& verdict);

}  // namespace graylink::drift
