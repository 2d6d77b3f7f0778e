#pragma once

#include <map>
#include <span>

#include "core/report/job_summary.hpp"
#include "core/util/json_writer.hpp"
#include "service/export/views.hpp"
#include "service/hub/finding_log.hpp"

namespace graylink::service {

// Follows each job for as long as agents see it, and gives the store what is worth keeping of it.
class JobHistory {
 public:
  static constexpr double kSaveSeconds = 300;  // and at once when it has a new incident, or ends
  static constexpr size_t kMaxIncidents = 64;  // of one job
  static constexpr size_t kMaxLinks = 4096;    // that are listed

  // With `last`, every job is stored.
  std::vector<JobRow> update(std::span<const JobSummary> jobs,
                             std::span<const FindingLog::Entry> closed, const HubView& view,
                             const Stamp& now, bool last);

 private:
  struct Run {
    JobSummary summary;  // while it was at its largest
    std::shared_ptr<const Topology> fabric;
    double began = 0;
    double ended = 0;
    bool was_observed = false;
    double gbps_sum = 0;
    double gbps_samples = 0;
    std::map<uint64_t, Json> incidents;  // by id
    double next_save = 0;                // an uptime
    double seen = -1;                    // likewise
    double saved_until = 0;              // its `ended` in the store
  };

  static void follow(Run& run, const JobSummary& job, const HubView& view, const Stamp& now);
  static JobRow row_of(const Run& run, const Stamp& now);

  std::map<std::string, Run> runs_;  // by the job's key
};

// The answer on a job that has ended, from what the store holds of it; empty if that is nothing.
std::string past_job_json(Store& store, const std::string& name, double now);

}  // namespace graylink::service
