#pragma once

#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"

// One finding as a technician needs it, from the hub's JSON.
namespace graylink::cli {

void write_ticket(const Json& ticket, Page& page);
std::string ticket_html(const Json& ticket);

}  // namespace graylink::cli
