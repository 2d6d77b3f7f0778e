#include "core/report/job_summary.hpp"

#include <set>

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/report/jobs.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using namespace jobs;

struct Seen {
  std::vector<bool> is_unobserved;  // by link
  std::vector<bool> is_counted;     // by node
};

bool concerns(const Finding& finding, const Job& job, const FlowTable& table) {
  if (finding.symptom != Symptom::straggler) {
    return std::ranges::any_of(job.qps, [&](const PlacedQp& qp) {
      return crossing_of(qp, finding, table) != Crossing::no;
    });
  }
  return std::ranges::any_of(job.processes, [&](const JobLog::Process* process) {
    return std::ranges::count(finding.jobs, impact_of(process->identity)) > 0;
  });
}

void identify(const Job& job, JobSummary& summary) {
  std::set<std::string> names;
  std::set<std::string> hosts;
  for (const JobLog::Process* process : job.processes) {
    const JobProcess& it = process->identity;
    names.insert(
        {it.slurm_job, it.slurm_alias, it.workflow, it.pod, it.pod.substr(it.pod.find('/') + 1)});
    hosts.insert(it.host);
  }
  names.erase("");
  if (names.empty()) names.insert(job.identity().program);
  summary.key = job_key(job.identity());
  summary.label = job_label(job.identity());
  summary.names = {names.begin(), names.end()};
  summary.hosts = {hosts.begin(), hosts.end()};
  std::ranges::sort(summary.hosts, natural_less);
  summary.processes = job.processes.size();
}

void measure_pace(const Job& job, const Evidence& evidence, JobSummary& summary) {
  std::vector<double> gbps;
  Tick heard = 0;
  std::optional<Tick> worked;  // a hung job's QPs are still heard of
  for (const JobLog::Process* process : job.processes) {
    heard = std::max(heard, process->heard);
    if (!process->intervals.empty())
      worked = std::max(worked.value_or(0), process->intervals.back().heard);
    if (const double rate = process->progress.usual_bytes_per_s(); rate > 0)
      gbps.push_back(rate * 8e-9);
  }
  summary.idle_s = static_cast<double>(evidence.now() - worked.value_or(heard)) / kTicksPerSecond;
  if (!gbps.empty()) summary.gbps = median(std::move(gbps));
}

// The QPs that went while their peers still needed them. A peer that had nothing more to send gets
// no error, and only stands still.
absl::flat_hash_set<const JobLog::Qp*> missed_qps(const Job& job, const JobLog& log) {
  constexpr Tick kStall = 10 * kTicksPerSecond;
  absl::flat_hash_set<const JobLog::Qp*> missed;
  absl::flat_hash_set<const JobLog::Qp*> awaited;
  absl::flat_hash_set<const JobLog::Process*> ended;
  bool stands_still = true;
  for (const PlacedQp& it : job.qps) {
    const JobLog::Qp* peer = log.peer_of(*it.qp);
    if (it.qp->outlived_peer) missed.insert(peer);
    if (it.qp->latest.ended) {
      ended.insert(it.process);
      continue;
    }
    stands_still = stands_still && it.qp->latest_bytes_per_s == 0;
    if (peer != nullptr && peer->latest.ended && it.qp->heard >= peer->heard + kStall)
      awaited.insert(peer);
  }
  // At a job's proper end, most ranks leave together.
  if (stands_still && 4 * ended.size() <= job.processes.size()) missed.merge(awaited);
  return missed;
}

// A rank that fails because of the network has a failed completion of its own. One that has none
// ended for another reason.
std::optional<Finding> lost_rank_of(const Job& job, const JobLog& log, const FlowTable& table) {
  const absl::flat_hash_set<const JobLog::Qp*> missed = missed_qps(job, log);
  const auto has_failed_or_lives = [](const auto& it) {
    const QpReport& qp = it.second.latest;
    return (!qp.ended && qp.uncovered.empty()) ||
           qp.errors.size() > qp.errors.count(std::string(kFlushed));
  };
  for (const PlacedQp& it : job.qps) {
    if (!missed.contains(it.qp) || std::ranges::any_of(it.process->qps, has_failed_or_lives))
      continue;
    const JobProcess& process = it.process->identity;
    const std::string host = host_of(job, *it.process, table);
    constexpr double kConfidence = 0.9;  // an error in its last second may have gone unreported
    Finding finding{
        .suspect = process.rank ? Suspect::of_rank(*process.rank, host) : Suspect::of_host(host),
        .symptom = Symptom::crash,
        .confidence = kConfidence};
    finding.suspect.probability = kConfidence;
    finding.evidence = {fmt::format(
        "process {} ended with no failed completion, and then its peers timed out or stood still",
        process.pid)};
    finding.next_steps = {fmt::format(
        "Read that process's output, and the kernel log of {} for the out-of-memory killer.",
        host)};
    return finding;
  }
  return std::nullopt;
}

// Returns whether all of the job's paths are known and observed.
bool survey(const Job& job, const FlowTable& table, const Seen& seen, JobSummary& summary) {
  absl::flat_hash_set<GroupId> groups;
  std::set<NodeId> nics;
  size_t without_peer = 0;
  size_t untraced = 0;
  for (const PlacedQp& qp : job.qps) {
    groups.insert(qp.groups.begin(), qp.groups.end());
    if (qp.nic) nics.insert(*qp.nic);
    if (qp.qp->latest.unlisted) {
      without_peer += qp.knows_peer ? 0 : 1;
      continue;
    }
    ++summary.qps;
    if (!qp.qp->latest.uncovered.empty()) ++summary.uncovered_qps;
    if (!qp.knows_peer && (!qp.nic || qp.qp->latest.remote_qpn != 0)) ++without_peer;
    if (!std::ranges::all_of(qp.groups,
                             [&](GroupId it) { return table.router->groups().is_link(it); }))
      ++untraced;
  }
  std::set<LinkId> links;
  for (const GroupId group : groups)
    std::ranges::copy(table.router->groups().links(group), std::inserter(links, links.end()));
  std::vector<std::string> unobserved;
  for (const LinkId link : links) {
    if (seen.is_unobserved[link])
      unobserved.push_back(Suspect::of_link(*table.fabric, link).label());
  }
  std::vector<std::string> uncounted;
  for (const NodeId nic : nics) {
    if (!seen.is_counted[nic]) uncounted.push_back(table.fabric->node(nic).name);
  }
  summary.links = links.size();
  summary.paths = {links.begin(), links.end()};
  summary.unobserved_links = unobserved.size();
  summary.counted_nics = nics.size() - uncounted.size();

  std::vector<std::string>& unseen = summary.unseen = blind_spots_of(job);
  if (without_peer > 0) {
    unseen.push_back(fmt::format("The other end of {} is not known, and so neither is the path.",
                                 count_of(without_peer, "QP")));
  }
  if (untraced > 0) {
    unseen.push_back(
        fmt::format("The paths of {} are not traced, so every link that they may take counts.",
                    count_of(untraced, "QP")));
  }
  if (!unobserved.empty()) {
    unseen.push_back(fmt::format("There is too little evidence on {} of its {}: {}.",
                                 unobserved.size(), count_of(links.size(), "directed link"),
                                 list_some(unobserved, 4)));
  }
  if (!uncounted.empty())
    unseen.push_back(fmt::format("No port counters came from {}.", list_some(uncounted, 4)));
  return !links.empty() && unobserved.empty() && without_peer == 0;
}

}  // namespace

std::vector<JobSummary> summarise_jobs(const Evidence& evidence, const FlowTable& table,
                                       const Verdict& verdict) {
  std::vector<Job> all = list_jobs(evidence);
  if (all.empty()) return {};
  place(all, evidence, table);
  Seen seen{std::vector<bool>(table.fabric->link_count()),
            std::vector<bool>(table.fabric->nodes().size())};
  for (const LinkId link : verdict.unobserved) seen.is_unobserved[link] = true;
  for (const PortPlace& port : table.ports) seen.is_counted[port.node] = true;

  std::vector<JobSummary> summaries;
  for (const Job& job : all) {
    JobSummary& summary = summaries.emplace_back();
    identify(job, summary);
    if (survey(job, table, seen, summary)) summary.status = Status::healthy;
    for (const Finding& finding : verdict.findings) {
      if (concerns(finding, job, table)) summary.findings.push_back(finding.id);
    }
    measure_pace(job, evidence, summary);
    if (summary.findings.empty())
      summary.lost_rank = lost_rank_of(job, evidence.logs().jobs, table);
    if (!summary.findings.empty() || summary.lost_rank) summary.status = Status::degraded;
    summary.remarks = remarks_on(job);
  }
  return summaries;
}

}  // namespace graylink
