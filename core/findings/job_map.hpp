#pragma once

#include <span>

#include "core/evidence/evidence.hpp"
#include "core/evidence/flow_table.hpp"
#include "core/evidence/job_log.hpp"
#include "core/findings/finding.hpp"

// Where on the fabric each job's QPs run.
namespace graylink::jobs {

struct PlacedQp {
  const JobLog::Process* process = nullptr;
  const JobLog::Qp* qp = nullptr;
  std::optional<NodeId> nic;
  bool knows_peer = false;
  std::optional<NodeId> peer;  // if it is one for certain
  absl::InlinedVector<GroupId, 12>
      groups;  // both ways; only its NIC's cable if the peer is unknown
};

struct Job {
  std::vector<const JobLog::Process*> processes;  // never empty
  std::vector<PlacedQp> qps;

  const JobProcess& identity() const { return processes.front()->identity; }
};

// The jobs that are in the evidence's window, in a fixed order and without their QPs.
std::vector<Job> list_jobs(const Evidence& evidence);

// Fills in their QPs.
void place(std::span<Job> jobs, const Evidence& evidence, const FlowTable& table);

enum class Crossing { no, maybe, yes };

// Whether a QP passes the finding's suspect. One that passes only an alternative may.
Crossing crossing_of(const PlacedQp& qp, const Finding& finding, const FlowTable& table);

// The topology's name for a process's host, else its own.
std::string host_of(const Job& job, const JobLog::Process& process, const FlowTable& table);

JobImpact impact_of(const JobProcess& process);

}  // namespace graylink::jobs
