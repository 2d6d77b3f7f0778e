#pragma once

#include "base/input_file.hpp"
#include "core/topology/merge/difference.hpp"
#include "counters/dumped_ports.hpp"

// Saved dumps as records.
namespace graylink::cli {

// If `host` is not empty, it overrides the host names in shell prompts.
counters::DumpFile read_dump_file(InputFile& input, const std::string& host);

// One dump of a port gives only its state, since lifetime totals do not show a current fault. Two
// dumps give increments.
std::vector<Record> records_of(const counters::DumpedPort& port);

// The records of these files. A dump that does not say its host takes it from the name of its file,
// if that holds one of the topology's.
std::vector<Record> records_of(std::vector<counters::DumpFile> files, const MergedTopology& merged);

}  // namespace graylink::cli
