#pragma once

#include <string>
#include <vector>

#include "core/topology/cabling.hpp"
#include "core/topology/merge/difference.hpp"

namespace graylink {

// One topology from what several files say, whatever their order. `join_blocks` puts a switch named
// kUnmappedNetwork above Slurm's blocks.
MergedTopology merge_cablings(std::vector<Cabling> files, bool join_blocks);

Cabling cabling_of(const Topology& topology, std::string file, Cabling::Basis basis);

}  // namespace graylink
