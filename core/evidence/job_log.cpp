#include "core/evidence/job_log.hpp"

#include <bit>
#include <utility>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxIntervals = 512;
constexpr float kWeightOfNews = 0.5;

// A QP gives up when a packet and its seven resends have all gone unanswered.
constexpr uint64_t kTries = 8;

// The times that are the network's. A program that looks away sees its completions late, and if it
// mostly does, those that it did wait for are only the slow ones.
std::map<JobLog::Cohort, std::vector<double>> network_times(const QpReport& report) {
  std::map<JobLog::Cohort, std::vector<double>> times;
  std::map<JobLog::Cohort, size_t> late;
  for (const Completion& it : report.completions) {
    if (it.unattended_us <=
        std::max(kParams.jobs.always_attended_us, kParams.jobs.max_unattended_share * it.us)) {
      times[JobLog::Cohort::of(it)].push_back(it.us);
    } else {
      ++late[JobLog::Cohort::of(it)];
    }
  }
  std::erase_if(times, [&](const auto& it) { return late[it.first] > it.second.size(); });
  return times;
}

void learn(JobLog::Times& times, const std::vector<double>& samples) {
  const auto usual = static_cast<float>(median(samples));
  times.usual_us = times.samples == 0 ? usual : std::lerp(times.usual_us, usual, kWeightOfNews);
  times.best_us = times.samples == 0 ? usual : std::min(times.best_us, times.usual_us);
  times.samples += static_cast<uint32_t>(samples.size());
}

void sum_up(QpReport& sum, const QpReport& more) {
  QpReport before = std::exchange(sum, more);
  sum.completions = std::vector<Completion>();
  sum.rnr_us = std::vector<double>();
  if (!sum.path) sum.path = std::move(before.path);
  sum.bytes += before.bytes;
  sum.requests += before.requests;
  for (const auto& [status, count] : before.errors) {
    if (sum.errors.size() < 64) sum.errors[status] += count;
  }
}

}  // namespace

JobLog::Cohort JobLog::Cohort::of(const Completion& completion) {
  const int dropped_bits = std::max(static_cast<int>(std::bit_width(completion.bytes)) - 3, 0);
  const auto octave = static_cast<int>(std::bit_width(completion.depth));
  return {.bytes = completion.bytes >> dropped_bits << dropped_bits,
          .work_class = static_cast<uint8_t>(1 + 2 * octave + (completion.is_read ? 1 : 0))};
}

double JobLog::Qp::least_sent_per_s() const {
  if (reads || latest.ended || seconds == 0) return 0;
  return std::min(latest_bytes_per_s, static_cast<double>(latest.bytes) / seconds);
}

template <class Map>
Map::mapped_type* JobLog::entry(Map& map, const Map::key_type& key) {
  if (const auto known = map.find(key); known != map.end()) return &known->second;
  if (entries_ == kMaxEntries) {
    ++refused_;
    return nullptr;
  }
  ++entries_;
  return &map[key];
}

std::vector<JobLog::QpFlow> JobLog::add(const JobRecord& record, std::optional<Tick> now) {
  if (now && *now - tidied_ > kKept / 4) forget_before((tidied_ = *now) - kKept);
  Process* process = entry(processes_, {record.process.host, record.process.pid});
  if (process == nullptr) return {};
  process->identity = record.process;
  process->heard = now.value_or(0);

  if (const auto* rank = std::get_if<RankReport>(&record.report)) {
    const double seconds = record.interval_s.value_or(0);
    if (seconds < 1e-3) return {};
    process->progress.add(seconds, static_cast<double>(rank->bytes));
    if (rank->turns == 0) return {};
    if (process->intervals.size() == kMaxIntervals) process->intervals.pop_front();
    process->intervals.push_back(
        {static_cast<float>(rank->turn_us), static_cast<float>(rank->held_s / seconds),
         static_cast<float>(static_cast<double>(rank->bytes) / seconds), process->heard});
    return {};
  }
  if (const auto* more = std::get_if<NcclReport>(&record.report)) {
    if (NcclReport* sum = entry(process->nccl, {more->collective, more->peer})) {
      sum->rank = more->rank;
      sum->network_us += more->network_us;
      sum->peer_wait_us += more->peer_wait_us;
      sum->gpu_wait_us += more->gpu_wait_us;
    }
    return {};
  }
  return add_qp(record, *process, now.has_value());
}

// Ranks number their QPs alike on every rail, and each rail may be a subnet.
std::string JobLog::peer_by_lid(const JobRecord& record, const Qp& qp) {
  const auto& report = std::get<QpReport>(record.report);
  if (!report.lid) return "";
  const std::string job = job_key(record.process);
  const std::string lid = lid_name(*report.lid);
  const uint32_t qpn = report.remote_qpn != 0 ? report.qpn : 0;
  by_lids_[{job, lid, qpn, report.dst, report.remote_qpn}].insert(&qp);
  const auto mirrors = by_lids_.find({job, report.dst, report.remote_qpn, lid, qpn});
  if (mirrors == by_lids_.end()) return "";
  std::set<std::string> all;
  std::set<std::string> on_this_rail;
  for (const Qp* mirror : mirrors->second) {
    all.insert(mirror->latest.src);
    if (mirror->latest.device == report.device) on_this_rail.insert(mirror->latest.src);
  }
  const std::set<std::string>& peers = all.size() == 1 ? all : on_this_rail;
  return peers.size() == 1 ? *peers.begin() : "";
}

std::vector<JobLog::QpFlow> JobLog::add_qp(const JobRecord& record, Process& process,
                                           bool is_live) {
  const auto& report = std::get<QpReport>(record.report);
  Qp* qp = entry(process.qps, {report.src + ' ' + report.dst, report.qpn});
  if (qp == nullptr) return {};
  sum_up(qp->latest, report);
  qp->rnr_samples += report.rnr_us.size();
  qp->heard = process.heard;
  qp->reads = qp->reads || std::ranges::any_of(report.completions, &Completion::is_read);
  if (const double seconds = record.interval_s.value_or(0); seconds > 0) {
    qp->seconds += seconds;
    qp->latest_bytes_per_s = static_cast<double>(report.bytes) / seconds;
  }
  by_number_[{report.src, report.qpn}] = qp;
  std::string& dst = qp->latest.dst;
  if (dst.starts_with("lid:")) dst = peer_by_lid(record, *qp);
  if (report.src.empty() || dst.empty() || dst == report.src) return {};

  std::vector<QpFlow> flows;
  QpFlow flow{{.src = report.src, .dst = dst, .sport = report.sport}, report.qpn};
  if (report.path && report.sport) flows.emplace_back(flow).seen.path = report.path;
  flow.remote_qpn = report.remote_qpn;
  flow.seen.t = record.t;
  flow.seen.interval_s = record.interval_s;
  flow.seen.tclass = report.tclass;
  if (!report.sport) flow.seen.path = report.path;

  std::vector<double> all_times;
  for (auto& [cohort, times] : network_times(report)) {
    all_times.insert(all_times.end(), times.begin(), times.end());
    if (qp->times.size() == kMaxCohortsPerQp && !qp->times.contains(cohort)) continue;
    learn(qp->times[cohort], times);
    QpFlow& timed = flows.emplace_back(flow);
    timed.work_class = cohort.work_class;
    timed.seen.size = cohort.bytes;
    timed.seen.rtt_us = std::move(times);
    timed.seen.clock = Observation::Clock::software;
  }
  if (!all_times.empty()) qp->spell.add(median(std::move(all_times)), process.progress);

  // A peer that has gone answers nothing either. A recording does not say which came first.
  const Qp* peer = is_live ? peer_of(*qp) : nullptr;
  const bool has_timed_out = report.errors.contains(std::string(kRetriesExhausted));
  if (has_timed_out && peer != nullptr && peer->latest.ended) {
    qp->outlived_peer = true;
  } else if (has_timed_out) {
    QpFlow& unanswered = flows.emplace_back(flow);
    unanswered.seen.sent = unanswered.seen.lost = kTries;
    if (qp->latest.requests == 0 && qp->times.empty()) unanswered.work_class = kTimeoutOnly;
  }
  return flows;
}

const JobLog::Qp* JobLog::peer_of(const Qp& qp) const {
  const auto peer = by_number_.find({qp.latest.dst, qp.latest.remote_qpn});
  return peer != by_number_.end() && peer->second->latest.remote_qpn == qp.latest.qpn ? peer->second
                                                                                      : nullptr;
}

void JobLog::forget_before(Tick when) {
  const auto is_old = [&](const auto& it) { return it.second.heard < when; };
  std::erase_if(by_number_, [&](const auto& it) { return it.second->heard < when; });
  for (auto& [pair, qps] : by_lids_)
    std::erase_if(qps, [&](const Qp* qp) { return qp->heard < when; });
  std::erase_if(by_lids_, [](const auto& it) { return it.second.empty(); });
  std::erase_if(processes_, is_old);
  entries_ = 0;
  refused_ = 0;
  for (auto& [key, process] : processes_) {
    std::erase_if(process.qps, is_old);
    std::erase_if(process.intervals, [&](const Interval& it) { return it.heard < when; });
    entries_ += 1 + process.qps.size() + process.nccl.size();
  }
}

std::string job_key(const JobProcess& process) {
  if (!process.slurm_job.empty()) return process.slurm_job;
  return process.user + '\n' + (process.workflow.empty() ? process.program : process.workflow);
}

std::string job_label(const JobProcess& process) {
  std::string who = process.user;
  if (!who.empty() && !process.program.empty()) who += ", ";
  who += process.program;
  const std::string& name = process.slurm_job.empty() ? process.workflow : process.slurm_job;
  const std::string job = name.empty() ? "a job" : "job " + name;
  return who.empty() ? job : fmt::format("{} ({})", job, who);
}

}  // namespace graylink
