#pragma once

#include <string>
#include <vector>

#include "cli/inputs/capture_places.hpp"
#include "core/evidence/evidence.hpp"
#include "core/topology/merge/difference.hpp"

// Reads the files named on a command line, each recognised by its content.
namespace graylink::cli {

// The fabric that the files describe; empty if there are none. Where they disagree is added to
// `notes`, or else logged. Forwarding tables among them are added to `records`.
Topology read_topologies(const std::vector<std::string>& paths,
                         std::vector<std::string>* notes = nullptr,
                         std::vector<Record>* records = nullptr);

// The records that compare later evidence with this recording; none if the path is empty.
std::vector<Record> read_baseline(const std::string& path, const Topology& declared);

// Every cable in topology files and in the paths of recordings.
MergedTopology read_cabling(const std::vector<std::string>& paths);

// Adds the files' records and captured flows to `evidence`, and returns the fabric that
// `topology_paths` and any topologies among the files describe.
Topology read_evidence(const std::vector<std::string>& topology_paths,
                       const std::vector<std::string>& paths, Evidence& evidence,
                       const CapturePlaces& places);

}  // namespace graylink::cli
