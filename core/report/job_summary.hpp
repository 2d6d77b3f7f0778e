#pragma once

#include <string>
#include <vector>

#include "core/report/verdict.hpp"

namespace graylink {

class Evidence;
struct FlowTable;

// Whether it is the network, for one job.
struct JobSummary {
  std::string key;  // as job_key() gives it
  std::string label;
  std::vector<std::string> names;  // Slurm's id, its workflow and its pods; else its program
  std::vector<std::string> hosts;
  size_t processes = 0;
  size_t qps = 0;
  size_t uncovered_qps = 0;
  size_t links = 0;             // directed, that it crosses or may cross
  size_t unobserved_links = 0;  // of those
  size_t counted_nics = 0;      // of its NICs, those whose counters were read
  std::vector<LinkId> paths;    // those links
  double idle_s = 0;            // since any of its processes was last heard of
  std::optional<double> gbps;   // what a typical rank posts, if the job is sampled

  Status status = Status::unknown;
  std::vector<uint64_t> findings;    // by id
  std::optional<Finding> lost_rank;  // that ended under its peers
  std::vector<std::string> remarks;
  std::vector<std::string> unseen;  // sentences on what could not be seen
};

std::vector<JobSummary> summarise_jobs(const Evidence& evidence, const FlowTable& table,
                                       const Verdict& verdict);

}  // namespace graylink
