#include "service/check/check_hub.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/hub/batch.hpp"
#include "verbs/outstanding_probes.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kQuickReportPeriod = 200ms;  // while waiting for the next phase

// A probe is reported lost up to this long after it was sent.
constexpr auto kReportingLag = verbs::OutstandingProbes::kLongestWait + kReportPeriod + 500ms;

// By these times the first flows have been traced, and the gaps that they leave can be filled.
constexpr std::array kReplans{2500ms, 5500ms};

std::string seconds(Clock::duration time) {
  return fmt::format("{:.3g} s", std::chrono::duration<double>(time).count());
}

}  // namespace

CheckHub::CheckHub(CheckRules settings, Sink sink, Time now)
    : settings_(std::move(settings)),
      sink_(std::move(sink)),
      plan_(settings_.topology, settings_.service),
      agents_(settings_.ranks),
      phase_end_(now + settings_.wait) {}

CheckHub::Agent& CheckHub::admit(const AgentReport& report, Time now) {
  if (report.ranks == 0) throw Error("this is a check, not a hub; give --hub a hub's address");
  if (report.ranks != settings_.ranks || report.rank >= settings_.ranks) {
    throw Error("rank 0 expects {}, not {}; give every process the same --ranks",
                count_of(settings_.ranks, "rank"), report.ranks);
  }
  Agent& agent = agents_[report.rank];
  if (agent.joined && agent.instance != report.instance) {
    throw Error("rank {} has joined already, from {}; give each process its own --rank",
                report.rank, agent.host);
  }
  if (agent.joined) return agent;
  if (phase_ != Phase::gather) {
    throw Error("the check began without rank {}; give rank 0 a longer --wait", report.rank);
  }
  ++joined_;
  return agent = {.joined = true,
                  .host = report.host,
                  .instance = report.instance,
                  .introduction = report.introduction.value_or(Introduction{}),
                  .last_heard = now};
}

HubOrders CheckHub::sync(const AgentReport& report, Time now) {
  Agent& agent = admit(report, now);
  if (report.sequence > agent.sequence && !complete_) take_in(agent, report, now);
  agent.dismissed = phase_ == Phase::leave;

  HubOrders orders{.phase = phase_,
                   .report_after_ms = kQuickReportPeriod.count(),
                   .tasks_version = agent.tasks_version,
                   .packets_per_second = settings_.packets_per_second,
                   .exit_status = static_cast<uint8_t>(exit_status_)};
  if (phase_ == Phase::probe) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(phase_end_ - now);
    orders.report_after_ms = static_cast<uint32_t>(std::clamp(left, 20ms, kReportPeriod).count());
    if (report.tasks_version != agent.tasks_version) {
      orders.assignments = plan_.assignments(report.rank);
    }
  }
  return orders;
}

void CheckHub::take_in(Agent& agent, const AgentReport& report, Time now) {
  const std::vector<Record> records = read_batch(report.records);
  agent.sequence = report.sequence;
  agent.last_heard = now;
  if (report.disturbed && phase_ != Phase::gather) agent.last_disturbed = now;
  if (report.finished && !std::exchange(agent.finished, true)) {
    agent.left_early = phase_ == Phase::gather || (phase_ == Phase::probe && now < phase_end_);
  }
  for (Observation observation : report.observations) {
    const PlanNic* src = plan_.find(observation.src);
    if (src == nullptr || src->agent != report.rank) continue;
    probes_ += observation.sent;
    if (!observation.has_counts() && !plan_.learn(report.rank, observation)) continue;
    held_.push_back({now, std::move(observation)});
  }
  // Ranks that share a host read the same counters.
  for (PortRecord port : report.ports) {
    if (plan_.rename(report.rank, port) && counted_ports_.insert(port.node).second) sink_(port);
  }
  for (const Record& record : records) {
    if (phase_ == Phase::gather) {
      settings_.records.push_back(record);  // a recording begins with its header
    } else {
      sink_(record);
    }
  }
}

bool CheckHub::tick(Time now) {
  if (phase_ == Phase::gather && (joined_ == settings_.ranks || now >= phase_end_)) {
    start_probing(now);
  }
  if (phase_ == Phase::probe && now >= phase_end_) interrupt(now);
  if (phase_ == Phase::probe && !replans_.empty() && now >= replans_.front()) {
    replans_.pop_front();
    plan();
  }
  const auto is_done = [](const Agent& agent) { return !agent.joined || agent.finished; };
  if (phase_ == Phase::finish && !complete_ &&
      (now >= phase_end_ || std::ranges::all_of(agents_, is_done))) {
    release(Time::max());
    name_absentees();
    complete_ = true;
  }
  release(now - kHold);
  return complete_;
}

void CheckHub::start_probing(Time now) {
  if (const std::vector<std::string> missing = missing_ranks(); !missing.empty()) {
    log::warn("{} never arrived; going on with the other {}", list_some(missing, 8), joined_);
  }
  sink_(RecordingHeader{});
  if (!settings_.topology.nodes().empty()) sink_(TopologyRecord{settings_.topology});
  for (const Record& record : settings_.records) sink_(record);
  for (uint32_t rank = 0; rank < agents_.size(); ++rank) {
    const Agent& agent = agents_[rank];
    for (const NicRecord& nic : plan_.introduce(rank, agent.host, agent.introduction)) sink_(nic);
  }
  plan_.settle();

  phase_ = Phase::probe;
  started_ = phase_end_ = now;
  if (plan_.nics().size() < 2) {
    log::warn(
        "probes need two NICs and there {}; run one process on each host, with --rendezvous "
        "or under srun, mpirun or torchrun",
        plan_.nics().size() == 1 ? "is one" : "are none");
    return;
  }
  phase_end_ += settings_.duration;
  for (const auto after : kReplans) {
    if (after + 2s < settings_.duration) replans_.push_back(now + after);
  }
  plan();
}

void CheckHub::plan() {
  const auto [flows, most_traces] = plan_.draft(ProbePlan::Flows::planned).extend();
  plan_.adopt(flows);
  plan_.pace_traces(most_traces, settings_.trace_budget);
  for (const AgentId rank : plan_.take_changed()) ++agents_[rank].tasks_version;
}

void CheckHub::interrupt(Time now) {
  if (phase_ == Phase::gather) start_probing(now);
  if (phase_ != Phase::probe) return;
  phase_ = Phase::finish;
  phase_end_ = now + kFinishTimeout;
}

// Whether a NIC's agent was answering probes throughout the time that a report at `when` covers.
bool CheckHub::was_running(const std::string& nic, Time when) const {
  const PlanNic* known = plan_.find(nic);
  if (known == nullptr) return false;
  const Agent& agent = agents_[known->agent];
  const bool heard_since = agent.last_heard >= when || (agent.finished && !agent.left_early);
  return heard_since && !(agent.last_disturbed && *agent.last_disturbed >= when - kReportingLag);
}

void CheckHub::release(Time until) {
  for (; !held_.empty() && held_.front().arrived <= until; held_.pop_front()) {
    auto& [arrived, observation] = held_.front();
    if (observation.has_counts()) {
      // Clean observations go too: keeping only those would make a lossy link look better.
      if (!was_running(observation.src, arrived) || !was_running(observation.dst, arrived))
        continue;
      plan_.add_paths(observation);
    }
    sink_(std::move(observation));
  }
}

void CheckHub::name_absentees() {
  const std::vector<std::string> unseen = plan_.hosts_not_seen();
  const std::string hint =
      unseen.empty()
          ? ""
          : fmt::format("; of the topology's hosts, {} did not join", list_some(unseen, 6));
  for (uint32_t rank = 0; rank < agents_.size(); ++rank) {
    const Agent& agent = agents_[rank];
    if (!agent.joined) {
      sink_(AbsenceRecord{fmt::format("rank {}", rank),
                          fmt::format("rank {} never arrived{}", rank, hint)});
    } else if (agent.introduction.nics.empty()) {
      const std::vector<std::string>& problems = agent.introduction.problems;
      sink_(AbsenceRecord{agent.host, fmt::format("rank {} has no port to probe from: {}", rank,
                                                  problems.empty() ? "" : problems.front())});
    } else if (!agent.finished || agent.left_early) {
      const auto lasted = std::max(agent.last_heard - started_, Clock::duration::zero());
      sink_(
          AbsenceRecord{agent.host, fmt::format("rank {} stopped reporting after {}; probes to it "
                                                "since then are not counted as loss",
                                                rank, seconds(lasted))});
    } else if (agent.last_disturbed) {
      log::warn("rank {} on {} stalled or could not answer, so its probes around then are left out",
                rank, agent.host);
    }
  }
}

std::vector<std::string> CheckHub::missing_ranks() const {
  std::vector<std::string> missing;
  for (uint32_t rank = 0; rank < agents_.size(); ++rank) {
    if (!agents_[rank].joined) missing.push_back(fmt::format("rank {}", rank));
  }
  return missing;
}

void CheckHub::dismiss(int exit_status) {
  phase_ = Phase::leave;
  exit_status_ = exit_status;
}

bool CheckHub::all_dismissed() const {
  return std::ranges::all_of(agents_, [](const Agent& agent) {
    return agent.dismissed || !agent.finished || agent.left_early;
  });
}

std::string CheckHub::progress(Time now) const {
  if (phase_ == Phase::gather) {
    return fmt::format("{} of {} ranks have joined; waiting for {}", joined_, settings_.ranks,
                       list_some(missing_ranks(), 4));
  }
  if (phase_ != Phase::probe) return "waiting for the last replies";
  return fmt::format("probing between {}: {} s of {}, {}", count_of(plan_.nics().size(), "NIC"),
                     (now - started_) / 1s, seconds(settings_.duration),
                     count_of(probes_, "probe"));
}

}  // namespace graylink::service
