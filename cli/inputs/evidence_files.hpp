#pragma once

#include <string>
#include <vector>

#include "cli/inputs/capture_places.hpp"
#include "core/evidence/evidence.hpp"
#include "postmortem/readers/account.hpp"

namespace graylink::cli {

struct SavedFiles {
  Topology topology;  // of `topology_paths`, and of any topologies among the other files
  postmortem::Account account;
};

// Reads whatever was saved, in files and folders, each by its content. Records and captured flows
// go to `evidence`. A file that is not understood becomes a note, unless none is understood.
SavedFiles read_evidence(const std::vector<std::string>& topology_paths,
                         const std::vector<std::string>& paths, Evidence& evidence,
                         const CapturePlaces& places);

}  // namespace graylink::cli
