#pragma once

#include <string>
#include <vector>

#include "core/report/verdict.hpp"

namespace graylink {

class Evidence;
struct FlowTable;

// Whether it is the network, for one job.
struct JobSummary {
  std::string label;
  std::vector<std::string> names;  // Slurm's id, its workflow and its pods; else its program
  std::vector<std::string> hosts;
  size_t processes = 0;
  size_t qps = 0;
  size_t uncovered_qps = 0;
  size_t links = 0;             // directed, that it crosses or may cross
  size_t unobserved_links = 0;  // of those
  size_t counted_nics = 0;      // of its NICs, those whose counters were read

  Status status = Status::unknown;
  std::vector<uint64_t> findings;  // by id
  std::vector<std::string> remarks;
  std::vector<std::string> unseen;  // sentences on what could not be seen
};

std::vector<JobSummary> summarise_jobs(const Evidence& evidence, const FlowTable& table,
                                       const Verdict& verdict);

}  // namespace graylink
