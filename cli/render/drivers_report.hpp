#pragma once

#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::cli {

// The hub's failed RDMA calls by signature and version, from their JSON.
void write_drivers(const Json& report, Page& page);

}  // namespace graylink::cli
