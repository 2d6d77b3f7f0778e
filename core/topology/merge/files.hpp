#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology/cabling.hpp"
#include "core/topology/merge/difference.hpp"
#include "core/util/document.hpp"
#include "core/util/line_reader.hpp"

// Topology files of every format, which docs/topology.md describes.
namespace graylink {

// Gathers files, each recognised by its content, and merges them. Their order does not matter.
class TopologyFiles {
 public:
  enum class Purpose {
    inventory,  // every cable
    diagnosis,  // those that a job's packets may cross
  };

  // `host` is where an LLDP listing was taken, if the user said.
  void add(LineReader& lines, const std::string& host = "");

  bool empty() const { return native_.empty() && foreign_.empty(); }
  MergedTopology merge(Purpose purpose) &&;

 private:
  std::vector<Document> native_;  // read last, since a link may name a node of any of them
  std::vector<Cabling> foreign_;
  std::vector<Document> tables_;  // InfiniBand's forwarding tables
};

// Whether the first bytes of a file are a topology's, or those of a file that is mistaken for one.
bool looks_like_topology(std::string_view head);

// Whether they are those of observations.
bool looks_like_records(std::string_view head);

// What `lldpctl` shows on a host, in any of its formats. The NICs are named HOST/INTERFACE.
Topology read_lldp_neighbours(std::string_view lldpctl_output, const std::string& host);

// The declared cabling, corrected and completed by what hosts have seen.
MergedTopology merge_seen(const Topology& declared, std::span<const Topology> seen);

}  // namespace graylink
