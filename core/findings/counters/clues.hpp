#pragma once

#include <vector>

#include "core/findings/counters/ports.hpp"

// What counters say by themselves. A clue is a finding whose confidence is kSure if it stands
// alone, and kHint if it only makes its suspect likelier to be the one that flows point to.
namespace graylink::clues {

constexpr double kSure = 0.99;
constexpr double kHint = 0.1;

// Damaged frames, FEC near its limit, optical power, flaps and driver errors.
void add_physical(const Ports& ports, std::vector<Finding>& clues);

// Whether these counts hold more damage, or more FEC corrections, than a sound link's would.
bool is_out_of_spec(const Counts& counts, const PortRecord& state);

// Damage that ports see but that their own cables did not do. It names no place, so it is a note.
void add_distant_damage(const Ports& ports, const std::vector<Finding>& clues,
                        std::vector<std::string>& notes);

// Ports and PCIe links that run below their siblings, their own past or what they could.
void add_rates(const Ports& ports, std::vector<Finding>& clues);

// The roots of pause storms, and signs of congestion.
void add_queues(const Ports& ports, std::vector<Finding>& clues);

// Where the NICs' sequence gaps and NAKs together place a loss. What they cannot place is a note,
// as is distant damage, so this comes after add_physical().
void add_transport(const Ports& ports, std::vector<Finding>& clues,
                   std::vector<std::string>& notes);

// Whether a port was held up by pause frames, or held up its peer, for much of the time.
bool is_paused(const PortView& port);
bool is_pausing(const PortView& port);
// For a little of it, as at the edge of a storm. By itself that is no sign of one.
bool is_slightly_paused(const PortView& port);

// The share of packets marked as congested: of those that reach a NIC, or that a switch port sends.
double marked_share(const PortView& port);

}  // namespace graylink::clues
