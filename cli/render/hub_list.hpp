#pragma once

#include <chrono>
#include <string_view>

#include "cli/options/service_options.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::cli {

// Prints the list that the hub keeps at /api/v1/NAME, as `write` lays it out or as JSON.
void print_hub_list(const HubLinkOptions& hub, std::string_view name,
                    void (*write)(const Json& answer, Page& page), bool as_json,
                    std::chrono::milliseconds timeout);

}  // namespace graylink::cli
