#include "service/hub/coordinator.hpp"

#include <algorithm>
#include <utility>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "core/topology/merge/files.hpp"
#include "core/util/text.hpp"
#include "service/hub/batch.hpp"

namespace graylink::service {
namespace {

// Pauses before planning, in seconds.
constexpr double kAfterArrival = 0.9;
constexpr double kLongestPutOff = 5;
constexpr double kForTraces = 4;
constexpr double kAfterDeparture = 10;  // most are restarts, whose flows are worth keeping
constexpr double kAfterRerouting = 60;

constexpr double kHoldSeconds = 3;

constexpr double kMinWorkGap = 1.5;
constexpr double kRestPerWork = 3;  // so that planning takes a quarter of a core at most
constexpr double kCleaningPeriod = 120;

// Counts of one size each. A flow's first probes wait for its paths, as they say little without.
constexpr uint8_t kUntracedReports = 12;

// A host that stalls loses probes that the fabric delivered, but its slowness is real.
Tally times_of(Tally tally) {
  tally.sent = tally.lost = tally.lost_forward = tally.lost_return = tally.lost_in_outages = 0;
  return tally;
}

}  // namespace

Coordinator::Coordinator(const CoordinatorSettings& settings, Fleet& fleet, Sink sink)
    : fleet_(fleet),
      sink_(std::move(sink)),
      monitor_(settings.topology),
      classes_(settings.service),
      plan_(settings.topology, classes_.choice().service, static_cast<uint32_t>(entropy() >> 35)),
      packets_per_second_(settings.packets_per_second),
      trace_budget_(settings.trace_budget) {}

void Coordinator::add(const Record& record, double now) {
  if (const auto* more = std::get_if<TopologyRecord>(&record)) {
    Topology merged = plan_.declared();
    merged.merge(more->topology);
    plan_.declare(std::move(merged));
    plan_after(kAfterArrival, now);
  }
  accept(record, now);
}

void Coordinator::accept(const Record& record, double now) {
  monitor_.add(record, now);
  if (sink_) sink_(record);
}

void Coordinator::accept_records(const AgentReport& report, double now) {
  if (report.records.empty()) return;
  try {
    for (const Record& record : read_batch(report.records)) {
      // An agent's NICs come with its introduction, and the cabling is the operator's to declare.
      if (!lasts(record)) accept(record, now);
    }
  } catch (const std::runtime_error& error) {
    log::warn("leaving out records from {}: {}", report.host, error.what());
  }
}

void Coordinator::plan_after(double pause, double now) {
  pause = std::min(pause, longest_pause_);
  if (!due_ || now + pause < *due_) {
    overdue_ = now + kLongestPutOff;
    due_ = now + pause;
  } else if (pause == kAfterArrival) {
    due_ = std::min(now + pause, overdue_);
  }
}

void Coordinator::vote(AgentId agent, const std::optional<verbs::ClassHint>& hint) {
  if (!classes_.vote(agent, hint)) return;
  log::info("probes use {}", verbs::describe(classes_.choice()));
  plan_.set_service(classes_.choice().service);
}

std::vector<std::string> Coordinator::notes() const {
  std::vector<std::string> notes = notes_;
  if (const verbs::ClassHint choice = classes_.choice(); choice.service != verbs::ServiceClass())
    notes.push_back(fmt::format("Probes use {}.", verbs::describe(choice)));
  return notes;
}

void Coordinator::introduce(const Fleet::Arrival& arrival, double now) {
  const AgentReport& report = arrival.report;
  if (!report.introduction) return;
  vote(arrival.agent, report.introduction->job_class);
  has_new_neighbours_ = has_new_neighbours_ || !report.introduction->neighbours.empty();
  const size_t had = plan_.names_of_nics(arrival.agent).size();
  const std::vector<NicRecord> records =
      plan_.introduce(arrival.agent, report.host, *report.introduction);
  for (const NicRecord& record : records) accept(record, now);
  arrivals_ += records.size();
  if (!records.empty()) plan_after(kAfterArrival, now);
  if (report.introduction->nics.size() < had) plan_after(kAfterDeparture, now);
}

void Coordinator::feed(double now) {
  Fleet::Round round = fleet_.take(now);
  std::vector<std::string> gone;
  double since = now;
  for (const auto& [agent, last_heard] : round.departures) {
    std::ranges::move(plan_.names_of_nics(agent), std::back_inserter(gone));
    since = std::min(since, last_heard);
    plan_.withdraw(agent);
    vote(agent, std::nullopt);
    plan_after(kAfterDeparture, now);
  }
  if (!gone.empty()) monitor_.excuse(gone, since);
  for (const Fleet::Arrival& arrival : round.arrivals) introduce(arrival, now);
  plan_.renew_tasks();

  for (auto& [agent, at, report] : round.arrivals) {
    monitor_.set_reporter(report.host, now);
    for (Observation& observation : report.observations) {
      if (observation.has_counts()) {
        accept(std::move(observation), now);
      } else if (plan_.learn(agent, observation)) {
        if (sink_) sink_(observation);
        plan_after(kAfterRerouting, now);
      }
    }
    for (PortRecord& port : report.ports) {
      if (plan_.rename(agent, port)) accept(std::move(port), now);
    }
    accept_records(report, now);
  }
  liveness_ = std::move(round.liveness);
  for (Fleet::Arrival& arrival : round.arrivals) {
    monitor_.set_reporter(arrival.report.host, now);
    count(arrival, now);
  }
  monitor_.set_reporter("", now);
  release_probes(now - kHoldSeconds);
}

void Coordinator::flush(double now) {
  feed(now);
  release_probes(std::numeric_limits<double>::infinity());
}

Monitor::Update Coordinator::update(double now) {
  feed(now);
  monitor_.set_absent(fleet_.absent(now));
  return monitor_.update(now);
}

// If not, clean counts go too: keeping only those would make a lossy link look better.
bool Coordinator::were_answering(std::array<AgentId, 2> ends, double arrived,
                                 double interval_s) const {
  return std::ranges::all_of(
      ends, [&](AgentId agent) { return liveness_[agent].was_answering(arrived, interval_s); });
}

void Coordinator::release_probes(double until) {
  for (; !held_.empty() && held_.front().arrived <= until; held_.pop_front()) {
    auto& [arrived, interval_s, ends, probes] = held_.front();
    if (!were_answering(ends, arrived, interval_s)) continue;
    plan_.add_paths(probes);
    sink_(std::move(probes));
  }
}

void Coordinator::count(Fleet::Arrival& arrival, double now) {
  AgentReport& report = arrival.report;
  for (size_t i = 0; i < report.tallies.size(); ++i) {
    const auto& [task, large, tally] = report.tallies[i];
    ProbePlan::Flow* flow = plan_.flow(arrival.agent, task);
    if (flow == nullptr) continue;
    const std::array ends{arrival.agent, plan_.nics()[flow->ends.dst].agent};
    if (were_answering(ends, arrival.at, report.interval_s)) {
      count(*flow, large, tally, now);
    } else if (tally.timed > 0) {
      count(*flow, large, times_of(tally), now);
    }
    if (sink_ && i < report.samples.size()) {
      held_.push_back({arrival.at, report.interval_s, ends, std::move(report.samples[i])});
    }
  }
}

void Coordinator::count(ProbePlan::Flow& flow, bool large, const Tally& tally, double now) {
  if (const uint32_t epoch = plan_.epoch(flow); std::exchange(flow.epoch, epoch) != epoch) {
    flow.ids = {};
  }
  std::optional<Monitor::FlowId>& id = flow.ids.at(large ? 1 : 0);
  if (id && monitor_.add(*id, tally, now)) return;

  const Observation like = plan_.describe(flow, large);
  const bool is_untraced = (like.sport && !like.path) || (like.return_sport && !like.return_path);
  if (is_untraced && like.src != like.dst && flow.untraced_reports < kUntracedReports) {
    // An agent tells each path once, and may have done so before this hub knew the other end.
    if (++flow.untraced_reports == kUntracedReports / 4) {
      fleet_.ask_for_paths(plan_.nics()[like.path ? flow.ends.dst : flow.ends.src].agent);
      if (!like.return_path) fleet_.ask_for_paths(plan_.nics()[flow.ends.dst].agent);
    }
    return;
  }
  id = monitor_.flow(like, now);
  std::ignore = monitor_.add(*id, tally, now);
}

bool Coordinator::Work::is_idle(double now) {
  if (result.valid() && result.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    not_before = now + std::max(kMinWorkGap - (now - started), kRestPerWork * (now - started - 1));
    try {
      result.get()(now);
    } catch (const std::exception& error) {
      log::warn("cannot plan probes: {}", error.what());
    }
  }
  return !result.valid() && now >= not_before;
}

// A plan that only ever grew would lean on the NICs that came first. Starting again whenever a
// quarter more have come spreads it evenly, at a constant cost for each NIC.
void Coordinator::start_planning(double now) {
  due_.reset();
  const bool afresh = 4 * arrivals_ > planned_nics_;
  if (afresh) {
    planned_nics_ = std::ranges::count(plan_.nics(), true, &PlanNic::active);
    arrivals_ = 0;
  }
  planning_.started = now;
  planning_.result = std::async(
      std::launch::async,
      [this, afresh,
       draft = plan_.draft(afresh ? ProbePlan::Flows::none : ProbePlan::Flows::planned)]() mutable {
        auto more = PlanDraft(std::move(draft)).extend();
        return std::function(
            [this, afresh, flows = std::move(more.flows), traces = more.most_traces](double then) {
              plan_.adopt(flows, afresh);
              plan_.pace_traces(traces, trace_budget_);
              if (!flows.empty()) plan_after(kForTraces, then);
              log::debug("planned {}, which makes {}", count_of(flows.size(), "flow"),
                         format_count(plan_.flow_count()));
            });
      });
}

void Coordinator::start_follow_ups(const std::shared_ptr<const Verdict>& verdict, double now) {
  following_.started = now;
  following_.result = std::async(
      std::launch::async, [this, verdict, draft = plan_.draft(ProbePlan::Flows::all)]() mutable {
        auto wanted = PlanDraft(std::move(draft)).follow_ups(*verdict, packets_per_second_);
        return std::function([this, wanted = std::move(wanted)](double /*then*/) {
          if (std::exchange(has_follow_ups_, !wanted.empty()) || has_follow_ups_)
            plan_.set_follow_ups(wanted);
        });
      });
}

void Coordinator::start_comparing(double now) {
  has_new_neighbours_ = false;
  comparing_.started = now;
  comparing_.result = std::async(
      std::launch::async, [this, declared = plan_.declared(), lines = fleet_.neighbours()] {
        std::vector<Topology> seen;
        for (const std::string& line : lines) {
          for (Record& record : read_batch(line)) {
            if (auto* it = std::get_if<TopologyRecord>(&record))
              seen.push_back(std::move(it->topology));
          }
        }
        return std::function([this, notes = as_notes(merge_seen(declared, seen).differences)](
                                 double /*then*/) { notes_ = notes; });
      });
}

void Coordinator::wait_for_planning() const {
  for (const Work* work : {&comparing_, &planning_, &following_}) {
    if (work->result.valid()) work->result.wait();
  }
}

void Coordinator::plan(const std::shared_ptr<const Verdict>& verdict, double now) {
  if (planning_.is_idle(now) && due_ && now >= *due_) start_planning(now);
  if (comparing_.is_idle(now) && has_new_neighbours_ && plan_.declared().link_count() > 0) {
    start_comparing(now);
  }
  if (following_.is_idle(now) && !plan_.nics().empty()) {
    if (has_questions(*verdict)) {
      start_follow_ups(verdict, now);
    } else if (std::exchange(has_follow_ups_, false)) {
      plan_.set_follow_ups({});
    }
  }
  if (now >= next_cleaning_) {
    plan_.forget_idle_paths();
    next_cleaning_ = now + kCleaningPeriod;
  }
  hand_out();
}

void Coordinator::plan_at_once(double now) {
  start_planning(now);
  wait_for_planning();
  planning_.is_idle(now);
  hand_out();
}

void Coordinator::hand_out() {
  for (const AgentId agent : plan_.take_changed()) fleet_.assign(agent, plan_.assignments(agent));
}

}  // namespace graylink::service
