#pragma once

#include "core/findings/cases.hpp"
#include "core/findings/job_map.hpp"

namespace graylink::jobs {

// Lists in each case the jobs that cross it, and adds a case for each host with a straggler.
void add_cases(const Evidence& evidence, const FlowTable& table, std::vector<Case>& cases,
               std::vector<std::string>& notes);

struct Straggler {
  const JobLog::Process* process = nullptr;
  size_t peers = 0;  // the ranks that it was compared with
  double turn_us = 0;
  double usual_turn_us = 0;
  double held_share = 0;  // of the time, beyond theirs
  double confidence = 0;
};

// The ranks that are slow from a receive to the next post, by the intervals heard since a time.
std::vector<Straggler> find_stragglers(const Job& job, Tick since);

// Sentences on a job's errors, its RNR waits and NCCL's times.
std::vector<std::string> remarks_on(const Job& job);

// A sentence for each reason that some of a job's QPs cannot be seen into.
std::vector<std::string> blind_spots_of(const Job& job);

}  // namespace graylink::jobs
