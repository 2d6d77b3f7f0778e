#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/topology/topology.hpp"

// The native topology format, which docs/topology.md describes.
namespace graylink {

class JsonValue;
struct Document;

// Adds a document's nodes and cables to `topology`, whose nodes its links may name.
void read_topology(const JsonValue& document, Topology& topology);

// For a set of files whose links name each other's nodes: read the nodes of all, then each file.
void read_topology_nodes(const Document& file, Topology& everyone);
Topology read_topology(const Document& file, const Topology& everyone);

nlohmann::ordered_json to_json(const Topology& topology);

}  // namespace graylink
