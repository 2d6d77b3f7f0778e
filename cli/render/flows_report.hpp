#pragma once

#include <span>

#include "cli/render/terminal.hpp"
#include "xdp/capture_point.hpp"

namespace graylink::cli {

// A line about each source, and a table of its `most_flows` busiest flows.
void write_flows(std::span<const xdp::Traffic> sources, std::span<const xdp::CapturePoint> points,
                 size_t most_flows, Page& page);

// The same table, with the rates since `before`, for a screen of so many `lines`.
void write_live_flows(const xdp::Traffic& now, const xdp::Traffic& before, size_t lines,
                      Page& page);

// Every flow, one a line, so that no whole document is held in memory.
void print_flows_json(std::span<const xdp::Traffic> sources,
                      std::span<const xdp::CapturePoint> points);

}  // namespace graylink::cli
