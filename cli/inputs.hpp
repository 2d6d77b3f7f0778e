#pragma once

#include <string>
#include <vector>

#include "cli/capture_places.hpp"
#include "core/evidence.hpp"

// Reads the files named on a command line, each recognised by its content.
namespace graylink::cli {

// The files merged into one topology; empty if there are none.
Topology read_topologies(const std::vector<std::string>& paths);

// Adds the files' records and captured flows to `evidence`. A topology among them is merged into
// `topology`.
void read_evidence(const std::vector<std::string>& paths, Evidence& evidence, Topology& topology,
                   const CapturePlaces& places);

}  // namespace graylink::cli
