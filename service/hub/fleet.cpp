#include "service/hub/fleet.hpp"

#include <algorithm>
#include <utility>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "core/util/text.hpp"
#include "verbs/outstanding_probes.hpp"

namespace graylink::service {
namespace {

// A prober waits this long before it takes silence for loss. So if the other end's agent has been
// heard from more recently, it was alive after those probes were sent, and nothing need be held
// back to find that out.
constexpr double kLongestWait =
    std::chrono::duration<double>(verbs::OutstandingProbes::kLongestWait).count();
constexpr double kTransit = 0.2;

constexpr double kReportsPerSecond = 10;
constexpr double kReportsAtOnce = 30;
constexpr size_t kRoundsBehind = 8;
constexpr size_t kReplacedKept = 4;
constexpr double kOwnStall = 4;  // seconds between two rounds
constexpr double kTroubledFor = 10;

// More than this many at once are not a fault of the hosts, and would bury every other finding.
constexpr size_t kMaxAbsent = 256;

}  // namespace

bool Fleet::Liveness::was_answering(double arrived, double interval_s) const {
  return last_heard >= arrived - kLongestWait + kTransit &&
         last_stall < arrived - interval_s - kLongestWait - 2 * kTransit;
}

Fleet::Fleet(const CoordinatorSettings& settings, const std::vector<KnownAgent>& known, double now)
    : packets_per_second_(settings.packets_per_second),
      timeout_s_(settings.agent_timeout_s),
      last_version_(entropy() >> 1),
      listening_since_(now),
      last_round_(now) {
  for (const KnownAgent& agent : known) {
    ids_[{agent.host, agent.scope}] = static_cast<AgentId>(agents_.size());
    agents_.push_back({agent});
  }
}

AgentId Fleet::admit(const AgentReport& report, double now) {
  auto known = ids_.find({report.host, report.scope});
  if (known == ids_.end()) {
    if (agents_.size() == kMaxAgents) {
      throw Refusal(429, "this hub knows {} agents, which is its limit; run another for the rest",
                    format_count(kMaxAgents));
    }
    known = ids_.emplace(std::pair(report.host, report.scope), agents_.size()).first;
    agents_.push_back({{report.host, report.scope, now}});
  }
  Agent& agent = agents_[known->second];
  if (!agent.rate_limit.spend(now, kReportsPerSecond, kReportsAtOnce)) {
    throw Refusal(429, "{} reports more than {} times a second; give each agent its own --name",
                  report.host, kReportsPerSecond);
  }
  if (agent.instance == report.instance) return known->second;

  // A new process is a restart. An old one that is still there is a second host of the same name.
  if (agent.present && std::ranges::count(agent.replaced, report.instance) > 0) {
    throw Refusal(409, "another agent is reporting as {}; give each its own --name", report.host);
  }
  if (agent.replaced.size() == kReplacedKept) agent.replaced.erase(agent.replaced.begin());
  agent.replaced.push_back(std::exchange(agent.instance, report.instance));
  agent.sequence = 0;
  depart(known->second);
  return known->second;
}

void Fleet::depart(AgentId id) {
  Agent& agent = agents_[id];
  if (!std::exchange(agent.present, false)) return;
  std::erase_if(round_.arrivals, [&](const Arrival& arrival) { return arrival.agent == id; });
  round_.departures.push_back({id, agent.last_heard});
}

HubOrders Fleet::sync(AgentReport report, double now) {
  std::unique_lock lock(mutex_);
  if (round_.arrivals.size() > kRoundsBehind * agents_.size() + 1000) {
    throw Refusal(503, "the hub is behind with its reports; give it more CPU time");
  }
  const AgentId id = admit(report, now);
  Agent& agent = agents_[id];
  HubOrders orders{.phase = HubOrders::Phase::probe,
                   .report_after_ms = kReportPeriod.count(),
                   .packets_per_second = packets_per_second_,
                   .trace_round = trace_round_};
  if (report.finished) depart(id);
  agent.last_heard = now;
  agent.was_stopped = report.finished;
  agent.forgotten = agent.was_absent = false;
  if (report.finished) return orders;

  orders.introduce =
      std::exchange(agent.owes_paths, false) || (!agent.present && !report.introduction);
  if (const std::optional<Introduction>& introduction = report.introduction) {
    if (!std::exchange(agent.present, true)) log::debug("{} has joined", agent.host);
    agent.release = introduction->release;
    agent.neighbours = introduction->neighbours;
    agent.nics = static_cast<uint32_t>(introduction->nics.size());
    agent.problems = introduction->problems;
  }
  if (!agent.present) return orders;

  const auto assignments =
      report.tasks_version != agent.tasks_version ? agent.assignments : nullptr;
  orders.tasks_version = agent.tasks_version;
  if (report.sequence > agent.sequence) {
    agent.sequence = report.sequence;
    agent.footprint = report.footprint;
    if (report.stalled) agent.last_stall = now;
    round_.arrivals.push_back({id, now, std::move(report)});
  }
  lock.unlock();
  if (assignments) orders.assignments = *assignments;
  return orders;
}

AgentId Fleet::id_of(const std::string& host, const std::string& scope) const {
  const std::scoped_lock lock(mutex_);
  return ids_.at({host, scope});
}

bool Fleet::is_silent(const Agent& agent, double now) const {
  return agent.was_absent || now - std::max(agent.last_heard, listening_since_) > timeout_s_;
}

Fleet::Round Fleet::take(double now) {
  const std::scoped_lock lock(mutex_);
  // After a stall of the hub's own, reports have waited in sockets and are older than they seem.
  const bool stalled = now - std::exchange(last_round_, now) > kOwnStall &&
                       std::ranges::none_of(round_.arrivals, [&](const Arrival& arrival) {
                         return arrival.at < now - 1 && arrival.at > now - kOwnStall + 1;
                       });
  if (stalled) {
    listening_since_ = now;
    for (Agent& agent : agents_) agent.last_stall = now;
  }
  round_.liveness.reserve(agents_.size());
  for (AgentId id = 0; id < agents_.size(); ++id) {
    Agent& agent = agents_[id];
    if (is_silent(agent, now)) {
      agent.was_absent = true;
      agent.forgotten = agent.forgotten || now - agent.last_heard > kForgetAfterSeconds;
      depart(id);
    }
    round_.liveness.push_back({agent.last_heard, agent.last_stall});
  }
  return std::exchange(round_, {});
}

void Fleet::assign(AgentId agent, std::vector<Assignment> assignments) {
  auto shared = std::make_shared<const std::vector<Assignment>>(std::move(assignments));
  const std::scoped_lock lock(mutex_);
  agents_[agent].assignments.swap(shared);
  agents_[agent].tasks_version = ++last_version_;
}

void Fleet::ask_for_paths(AgentId agent) {
  const std::scoped_lock lock(mutex_);
  agents_[agent].owes_paths = true;
}

void Fleet::forget(const std::string& host, double now) {
  const std::scoped_lock lock(mutex_);
  bool found = false;
  for (Agent& agent : agents_) {
    if (agent.forgotten || !equal_ignoring_case(agent.host, host)) continue;
    found = true;
    if (agent.present && !is_silent(agent, now)) {
      throw Refusal(409, "the agent on {} is still reporting; stop it first", quote(host));
    }
    agent.forgotten = true;
  }
  if (!found) throw Refusal(404, "no agent is known as {}; see /api/v1/agents", quote(host));
}

std::vector<AbsenceRecord> Fleet::absent(double now) const {
  const std::scoped_lock lock(mutex_);
  // An agent that was started again with other devices has a new scope, and its host is not silent.
  std::map<std::string, const Agent*> silent;
  for (const Agent& agent : agents_) {
    if (!agent.forgotten && is_silent(agent, now)) silent[agent.host] = &agent;
  }
  for (const Agent& agent : agents_) {
    if (!silent.empty() && !is_silent(agent, now)) silent.erase(agent.host);
  }
  std::vector<AbsenceRecord> hosts;
  for (const auto& [host, agent] : silent) {
    if (hosts.size() == kMaxAbsent) break;
    hosts.push_back(
        {host, fmt::format("its agent {}; probes to it since then are not counted as loss",
                           agent->was_stopped ? "was stopped" : "has stopped reporting")});
  }
  return hosts;
}

std::vector<AgentHealth> Fleet::health(const Stamp& now) const {
  const std::scoped_lock lock(mutex_);
  std::vector<AgentHealth> all;
  all.reserve(agents_.size());
  for (const Agent& agent : agents_) {
    if (agent.forgotten) continue;
    AgentHealth& it =
        all.emplace_back(AgentHealth{.host = agent.host,
                                     .version = agent.release,
                                     .last_heard = now.t - now.uptime + agent.last_heard,
                                     .nics = agent.nics,
                                     .problems = agent.problems});
    if (now.uptime - agent.last_stall < kTroubledFor && agent.last_stall > listening_since_) {
      it.problems.emplace_back("it stalled or could not answer, so its losses are left out");
    }
    if (!agent.present) {
      it.state = AgentHealth::State::silent;
      continue;
    }
    if (!it.problems.empty()) it.state = AgentHealth::State::troubled;
    it.cpu_ratio = agent.footprint.cpu_ratio;
    it.resident_bytes = agent.footprint.resident_bytes;
    it.spooled_bytes = agent.footprint.spooled_bytes;
  }
  return all;
}

std::vector<std::string> Fleet::neighbours() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> all;
  for (const Agent& agent : agents_) {
    if (!agent.forgotten && !agent.neighbours.empty()) all.push_back(agent.neighbours);
  }
  return all;
}

std::vector<KnownAgent> Fleet::known() const {
  const std::scoped_lock lock(mutex_);
  std::vector<KnownAgent> all;
  for (const Agent& agent : agents_) {
    if (!agent.forgotten)
      all.push_back(
          {agent.host, agent.scope, agent.last_heard, agent.was_stopped, agent.was_absent});
  }
  return all;
}

}  // namespace graylink::service
