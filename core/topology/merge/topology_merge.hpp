#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/topology/cabling.hpp"
#include "core/topology/merge/devices.hpp"
#include "core/topology/merge/difference.hpp"
#include "core/topology/names.hpp"
#include "core/util/document.hpp"

namespace graylink {

// A topology while files are being merged into it. Unlike in a Topology, a NIC can be renamed and a
// cable removed, and each cable records which files list it.
struct TopologyMerge {
  using Index = Cabling::Index;

  struct Vertex {
    Node node;
    Index device = 0;
    Index file = 0;  // the first to mention it
    std::vector<Index> cables;
    std::vector<std::string> aliases;  // what the files call a NIC on its host, in lower case
  };

  struct End {
    NodeId vertex = 0;
    std::string port;
    std::string address;
    PortKey key{port};
  };

  struct Cable {
    End a;
    End b;
    float rate_gbps = 0;
    float possible_gbps = 0;
    Index file = 0;       // the first to list it
    Index last_file = 0;  // and the latest
    bool is_seen = false;
    bool is_removed = false;
    bool is_missed = false;
    bool is_of_a_host = false;  // its file did not say which NIC

    const End& at(NodeId vertex) const { return a.vertex == vertex ? a : b; }
    const End& beyond(NodeId vertex) const { return a.vertex == vertex ? b : a; }
  };

  explicit TopologyMerge(std::span<const Cabling> all_files);

  NodeId switch_of(Index device, Index file);  // added if it is new
  NodeId add_nic(Index host, std::string name, Index file);
  Index add_cable(Cable cable);
  std::vector<Index> cables_between(NodeId a, NodeId b) const;

  std::string label(const End& end) const { return end_label(vertices[end.vertex].node, end.port); }
  bool is_nic(NodeId vertex) const { return vertices[vertex].node.is_nic(); }
  bool is_declared(NodeId vertex) const {
    return files[vertices[vertex].file].basis < Cabling::Basis::seen;
  }

  MergedTopology finish() &&;

  std::span<const Cabling> files;
  Devices devices;
  std::vector<Vertex> vertices;
  std::vector<std::vector<NodeId>> vertices_of;  // by device
  std::vector<Cable> cables;
  std::vector<Difference> differences;
  std::set<Index> hosts_without_nics;  // that a file cables without saying by which
};

// The steps of a merge. Each takes one file, by its index.

// The vertex at each end of each of the file's cables. It is kNoIndex for a host's end where the
// file says neither which NIC nor which port, since other files may yet tell.
std::vector<std::pair<NodeId, NodeId>> place_ends(TopologyMerge& merged, TopologyMerge::Index file);

// Adds those of the cables that have two vertices, and notes where they contradict earlier files.
void add_cables(TopologyMerge& merged, TopologyMerge::Index file,
                std::span<const std::pair<NodeId, NodeId>> ends);

// Notes the declared cables that the file shows not to be there. Call it after adding all files.
void find_missing(TopologyMerge& merged, TopologyMerge::Index file);

// Add what no other file has, from a switch hierarchy such as Slurm's, or from cables that name a
// host and no NIC.
void add_hierarchy(TopologyMerge& merged, TopologyMerge::Index file, bool join_blocks);
void add_host_cables(TopologyMerge& merged, TopologyMerge::Index file,
                     std::span<const std::pair<NodeId, NodeId>> ends);

}  // namespace graylink
