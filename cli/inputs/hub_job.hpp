#pragma once

#include "cli/options/service_options.hpp"
#include "core/findings/finding.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::cli {

// A hub's answer on one job, running or ended, as docs/jobs.md describes it.
Json ask_about_job(const HubLinkOptions& hub, const std::string& id);

// Its findings, whose suspects have names and no ids.
std::vector<Finding> findings_in(const Json& answer);

}  // namespace graylink::cli
