#pragma once

#include <span>

#include "core/report/job_summary.hpp"
#include "core/util/json_writer.hpp"
#include "service/export/views.hpp"

namespace graylink::service {

// Its size and its paths, in numbers.
Json job_details(const JobSummary& job);

// The hub's verdict narrowed to one job, which docs/jobs.md describes. A job that is not known has
// the status "unknown".
std::string job_json(const HubView& view, std::span<const JobSummary> jobs, const std::string& id);

}  // namespace graylink::service
