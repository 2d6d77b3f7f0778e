#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/input_file.hpp"
#include "core/evidence/evidence.hpp"
#include "core/topology/merge/files.hpp"

// Reads the files named on a command line, each recognised by its content.
namespace graylink::cli {

void read_record_file(InputFile& file, const std::function<void(const Record&)>& visit);

void add_topology(InputFile& file, const std::string& host, TopologyFiles& files);
void add_topology(const std::string& argument, TopologyFiles& files);  // [HOST=]FILE
std::vector<std::string> notes_on(const MergedTopology& merged);

// The fabric that the files describe; empty if there are none. Where they disagree is added to
// `notes`, or else logged. Forwarding tables among them are added to `records`.
Topology read_topologies(const std::vector<std::string>& paths,
                         std::vector<std::string>* notes = nullptr,
                         std::vector<Record>* records = nullptr);

// The records that compare later evidence with this recording; none if the path is empty.
std::vector<Record> read_baseline(const std::string& path, const Topology& declared);

// Every cable in topology files and in the paths of recordings.
MergedTopology read_cabling(const std::vector<std::string>& paths);

}  // namespace graylink::cli
