#include "core/report/jobs.hpp"

#include <set>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/records/drift_record.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::jobs {
namespace {

constexpr size_t kMaxJobsListed = 256;  // in one finding
constexpr size_t kMaxJobsDescribed = 4;
constexpr size_t kMaxNotes = 12;
constexpr uint32_t kMinSamples = 3;
constexpr double kMinSlowdown = 1.1;  // to be worth saying

// How many times as long the crossing QPs take as the job's others at like size and depth, or else
// as they themselves once did.
std::optional<double> slowdown_of(const Job& job, std::span<const Crossing> crossings) {
  std::map<JobLog::Cohort, std::vector<double>> elsewhere;
  for (size_t i = 0; i < job.qps.size(); ++i) {
    for (const auto& [cohort, times] : job.qps[i].qp->times) {
      if (crossings[i] == Crossing::no && times.samples >= kMinSamples)
        elsewhere[cohort].push_back(times.usual_us);
    }
  }
  for (auto& [cohort, times] : elsewhere) times = {median(times)};
  std::vector<double> ratios;
  for (size_t i = 0; i < job.qps.size(); ++i) {
    for (const auto& [cohort, times] : job.qps[i].qp->times) {
      if (crossings[i] != Crossing::yes || times.samples < kMinSamples) continue;
      const auto like = elsewhere.find(cohort);
      const bool has_slowed = times.usual_us > 2 * times.best_us;
      if (like == elsewhere.end() && !has_slowed) continue;
      const double normal_us = like != elsewhere.end() ? like->second.front() : times.best_us;
      if (normal_us > 0) ratios.push_back(times.usual_us / normal_us);
    }
  }
  return ratios.empty() ? std::nullopt : std::optional(median(std::move(ratios)));
}

// The ranks of a job wait for each other, so what one that crosses the fault loses, all do.
std::optional<SlowSpell::Cost> cost_of(const Job& job, std::span<const Crossing> crossings) {
  const Crossing surest = std::ranges::max(crossings);
  std::vector<SlowSpell::Cost> costs;
  size_t timed = 0;
  for (size_t i = 0; i < job.qps.size(); ++i) {
    const PlacedQp& it = job.qps[i];
    if (crossings[i] != surest || it.qp->times.empty()) continue;
    ++timed;
    if (const auto cost = it.qp->spell.cost()) costs.push_back(*cost);
  }
  // Half of them may only have their acknowledgements cross it, and a slight spell is found late.
  if (costs.empty() || (surest == Crossing::yes && 4 * costs.size() < timed)) return std::nullopt;
  const double longest = std::ranges::max(costs, {}, &SlowSpell::Cost::seconds).seconds;
  std::erase_if(costs, [&](const SlowSpell::Cost& it) { return 2 * it.seconds < longest; });
  std::ranges::sort(costs, {}, &SlowSpell::Cost::lost_s);
  return costs[costs.size() / 2];
}

double gbps_of(double bytes_per_s) {
  return bytes_per_s * 8 / 1e9;
}

std::string cost_sentence(const std::optional<SlowSpell::Cost>& cost) {
  if (!cost) return "the job was not seen to slow down, so what it has lost is unknown";
  return fmt::format(
      "a rank sent {} before they slowed and {} in the {:.0f} s after, so the job has lost about "
      "{:.0f} s",
      drift::format_gbps(gbps_of(cost->before_bytes_per_s)),
      drift::format_gbps(gbps_of(cost->during_bytes_per_s)), cost->seconds, cost->lost_s());
}

std::string crossing_sentence(const Job& job, std::span<const Crossing> crossings,
                              std::optional<double> slowdown) {
  const auto sure = std::ranges::count(crossings, Crossing::yes);
  std::string qps = fmt::format("{} of the {} of {} {}",
                                sure > 0 ? sure : std::ranges::count(crossings, Crossing::maybe),
                                count_of(job.qps.size(), "QP"), job_label(job.identity()),
                                sure > 0 ? "cross it" : "may cross it");
  if (!slowdown) return qps;
  if (*slowdown < kMinSlowdown) return qps + ", and are no slower than the others";
  return fmt::format(
      "{}, and each of their transfers takes {:.1f} times as long from post to completion", qps,
      *slowdown);
}

void list_jobs_in(Finding& finding, std::span<const Job> jobs, const FlowTable& table) {
  std::vector<Crossing> crossings;
  size_t described = 0;
  for (const Job& job : jobs) {
    crossings.clear();
    for (const PlacedQp& qp : job.qps) crossings.push_back(crossing_of(qp, finding, table));
    if (std::ranges::count(crossings, Crossing::no) == std::ssize(crossings)) continue;
    const std::optional<double> slowdown = slowdown_of(job, crossings);
    const std::optional<SlowSpell::Cost> cost = cost_of(job, crossings);
    if (++described <= kMaxJobsDescribed) {
      finding.evidence.push_back(crossing_sentence(job, crossings, slowdown));
      if (cost || slowdown >= kMinSlowdown) finding.evidence.push_back(cost_sentence(cost));
    }
    const JobLog::Process* last = nullptr;
    for (size_t i = 0; i < job.qps.size() && finding.jobs.size() < kMaxJobsListed; ++i) {
      if (crossings[i] == Crossing::no || job.qps[i].process == last) continue;
      last = job.qps[i].process;
      JobImpact impact = impact_of(last->identity);
      impact.slowdown = slowdown;
      if (cost) {
        impact.gbps_before = gbps_of(cost->before_bytes_per_s);
        impact.gbps_during = gbps_of(cost->during_bytes_per_s);
        impact.lost_s = cost->lost_s();
      }
      if (std::ranges::count(finding.jobs, impact) == 0) finding.jobs.push_back(std::move(impact));
    }
  }
}

void remark_on_errors(const Job& job, std::vector<std::string>& remarks) {
  std::map<std::string, std::vector<std::string>> pairs_by_status;
  uint64_t rnr_samples = 0;
  for (const JobLog::Process* process : job.processes) {
    for (const auto& [key, qp] : process->qps) {
      rnr_samples += qp.rnr_samples;
      for (const auto& [status, count] : qp.latest.errors) {
        if (status == kFlushed) continue;  // it only follows another error, or a shutdown
        pairs_by_status[status].push_back(
            qp.latest.dst.empty() ? qp.latest.src : qp.latest.src + " → " + qp.latest.dst);
      }
    }
  }
  const std::string label = job_label(job.identity());
  for (const auto& [status, pairs] : pairs_by_status) {
    remarks.push_back(fmt::format(
        "In {}, {} failed with {} ({}); {}.", label, count_of(pairs.size(), "QP"), status,
        list_some(pairs, 3),
        status == kRetriesExhausted
            ? "nothing came back, so the path was cut in one direction or the peer had died"
            : "that is an error at one end, and not of the path"));
  }
  if (rnr_samples > 0) {
    remarks.push_back(fmt::format(
        "In {}, {} may hold a wait for a receiver that was not ready, and are not network time.",
        label, count_of(rnr_samples, "completion")));
  }
}

void remark_on_nccl(const Job& job, std::vector<std::string>& remarks) {
  std::map<std::string, NcclReport> sums;
  for (const JobLog::Process* process : job.processes) {
    for (const auto& [key, sends] : process->nccl) {
      NcclReport& sum = sums[key.first];
      sum.network_us += sends.network_us;
      sum.peer_wait_us += sends.peer_wait_us;
      sum.gpu_wait_us += sends.gpu_wait_us;
    }
  }
  for (const auto& [collective, sum] : sums) {
    const double all_us = sum.network_us + sum.peer_wait_us + sum.gpu_wait_us;
    if (all_us <= 0) continue;
    remarks.push_back(fmt::format(
        "In {}, NCCL's {} sends spend {} of their time in the network, {} waiting for a peer and "
        "{} waiting for the GPU.",
        job_label(job.identity()), collective, format_percent(sum.network_us / all_us),
        format_percent(sum.peer_wait_us / all_us), format_percent(sum.gpu_wait_us / all_us)));
  }
}

}  // namespace

std::vector<std::string> remarks_on(const Job& job) {
  std::vector<std::string> remarks;
  remark_on_errors(job, remarks);
  remark_on_nccl(job, remarks);
  return remarks;
}

std::vector<std::string> blind_spots_of(const Job& job) {
  std::map<std::string, uint64_t> by_reason;
  std::set<std::string> unlisted;
  for (const JobLog::Process* process : job.processes) {
    for (const auto& [key, qp] : process->qps) {
      if (qp.latest.unlisted) {
        unlisted.insert(qp.latest.uncovered);
      } else if (!qp.latest.uncovered.empty()) {
        ++by_reason[qp.latest.uncovered];
      }
    }
  }
  std::vector<std::string> sentences;
  sentences.reserve(by_reason.size() + unlisted.size());
  for (const std::string& reason : unlisted) {
    sentences.push_back(fmt::format(
        "Some traffic of {} cannot be seen, so every path between its hosts counts: {}.",
        job_label(job.identity()), reason));
  }
  for (const auto& [reason, qps] : by_reason) {
    sentences.push_back(fmt::format("In {}, {} {} uncovered: {}.", job_label(job.identity()),
                                    count_of(qps, "QP"), qps == 1 ? "is" : "are", reason));
  }
  return sentences;
}

void add_jobs(const Evidence& evidence, const FlowTable& table, std::span<Candidate> candidates,
              std::vector<std::string>& notes) {
  std::vector<Job> jobs = list_jobs(evidence);
  if (const uint64_t refused = evidence.logs().jobs.refused(); refused > 0) {
    notes.push_back(fmt::format("Skipped {} of jobs, beyond the {} processes and QPs that fit.",
                                count_of(refused, "record"), format_count(JobLog::kMaxEntries)));
  }
  if (jobs.empty()) return;
  if (std::ranges::any_of(candidates, &Candidate::is_significant)) place(jobs, evidence, table);
  for (Candidate& c : candidates) {
    if (c.is_significant() && c.finding.symptom != Symptom::straggler)
      list_jobs_in(c.finding, jobs, table);
  }

  // A hub has too many jobs for this, and answers for one at a time.
  if (evidence.is_live()) return;
  const size_t most = notes.size() + kMaxNotes;
  for (const Job& job : jobs) {
    std::ranges::move(remarks_on(job), std::back_inserter(notes));
    std::ranges::move(blind_spots_of(job), std::back_inserter(notes));
  }
  if (notes.size() <= most) return;
  notes[most] = fmt::format("{} more notes on jobs are left out.", notes.size() - most);
  notes.resize(most + 1);
}

}  // namespace graylink::jobs
