#pragma once

#include <functional>
#include <span>

#include "core/topology/topology.hpp"

// From the cabling that files describe to the fabric that a job's packets cross.
namespace graylink {

// Whether this NIC stands for all of a host's, because its file named none: it has the host's name,
// no address and cables with no port at its end.
bool stands_for_host(const Topology& topology, NodeId nic);

// The topology with each such NIC replaced by those of `nics` that are on its host, each with the
// same cables. A record may have only a name, as HOST/DEVICE. If that is a host's only one, it also
// renames the host's only NIC where that is named in another scheme, as eth1 is against mlx5_0.
Topology with_nics(const Topology& declared, std::span<const NicRecord> nics);

// The node that a NIC's own account of itself stands for.
std::optional<NodeId> find_nic(const Topology& fabric, const NicIdentity& nic);

// The topology without the management network, which would look like a short way between any two
// switches, and without the cables from a switch to itself.
Topology data_network(const Topology& topology);

// The topology with the same nodes and only some of its cables, each given by its first link.
Topology with_cables(const Topology& topology, const std::function<bool(LinkId)>& keep);

}  // namespace graylink
