#pragma once

#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"

// The hub's history, its cables at risk and its actions, from their JSON.
namespace graylink::cli {

void write_history(const Json& history, Page& page);
void write_risks(const Json& risks, Page& page);
void write_actions(const Json& actions, Page& page);

std::string incidents_csv(const Json& history);
std::string cables_csv(const Json& history);
std::string risks_csv(const Json& risks);

// "leaf1:swp1 ↔ spine2"
std::string cable_label(const Json& cable);
// "drain leaf1 ↔ spine2: dry run: ..."
std::string action_text(const Json& action);
// What a technician needs of one end: its module, its readings and its link-downs.
std::vector<std::string> facts_of_end(const Json& end);

}  // namespace graylink::cli
