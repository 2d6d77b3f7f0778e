#pragma once

#include <string>
#include <vector>

#include "cli/capture_places.hpp"
#include "core/evidence.hpp"
#include "core/topology/difference.hpp"

// Reads the files named on a command line, each recognised by its content.
namespace graylink::cli {

// The fabric that the files describe; empty if there are none. Where they disagree is added to
// `notes`, or else logged.
Topology read_topologies(const std::vector<std::string>& paths,
                         std::vector<std::string>* notes = nullptr);

// Every cable in topology files and in the paths of recordings.
MergedTopology read_cabling(const std::vector<std::string>& paths);

// Adds the files' records and captured flows to `evidence`, and returns the fabric that
// `topology_paths` and any topologies among the files describe.
Topology read_evidence(const std::vector<std::string>& topology_paths,
                       const std::vector<std::string>& paths, Evidence& evidence,
                       const CapturePlaces& places);

}  // namespace graylink::cli
