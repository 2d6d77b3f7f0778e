#pragma once

#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "core/line_reader.hpp"
#include "core/topology.hpp"

// The native topology format, which docs/formats.md describes.
namespace graylink {

class JsonValue;

constexpr size_t kMaxTopologyBytes = size_t{64} << 20;

// Adds a file's nodes and cables to `topology`. Its links may name nodes of earlier files.
void read_topology(LineReader& lines, Topology& topology);
void read_topology(const JsonValue& document, Topology& topology);

// Whether the first bytes of a file are those of a topology and not of observations.
bool looks_like_topology(std::string_view head);

nlohmann::ordered_json to_json(const Topology& topology);

}  // namespace graylink
