#pragma once

#include "core/findings/candidate.hpp"
#include "core/findings/job_map.hpp"

namespace graylink::jobs {

// Lists in each significant candidate the jobs that cross it, and notes what the jobs saw.
void add_jobs(const Evidence& evidence, const FlowTable& table, std::span<Candidate> candidates,
              std::vector<std::string>& notes);

// Sentences on a job's errors, its RNR waits and NCCL's times.
std::vector<std::string> remarks_on(const Job& job);

// A sentence for each reason that some of a job's QPs cannot be seen into.
std::vector<std::string> blind_spots_of(const Job& job);

}  // namespace graylink::jobs
