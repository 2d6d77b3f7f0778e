#include "bench/accuracy/trial.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "bench/accuracy/feed.hpp"
#include "core/diagnose.hpp"
#include "sim/baselines.hpp"

namespace graylink::bench {
namespace {

using sim::Match;

class Runner {
 public:
  Runner(const Row& row, uint64_t seed)
      : row_(row),
        simulation_(row.scenario(seed), row.follow_up_rate > 0 ? kFollowUpSeconds : 0),
        topology_(simulation_.fabric().topology),
        baselines_(topology_, simulation_.flows()) {}

  Trial run() && {
    const Verdict verdict = row_.watched ? watch() : diagnose_once();
    if (!row_.watched) {
      trial_.findings = verdict.findings;
      trial_.truth = simulation_.truth();
    }
    // A job does fill links, which is neither a fault nor false.
    if (simulation_.scenario().workload != sim::Workload::none && row_.measure != Measure::innocent)
      std::erase_if(trial_.findings, [&](const Finding& it) {
        const auto holds = [&](const auto& fault) { return match(it, fault) != Match::none; };
        const bool is_of_rate =
            row_.measure == Measure::capacity || row_.measure == Measure::capacity_time;
        return it.cause == Cause::congestion &&
               (is_of_rate || std::ranges::none_of(trial_.truth, holds));
      });
    trial_.ends_healthy = verdict.status == Status::healthy;
    trial_.counters = simulation_.scenario().counters;
    trial_.score = sim::score(trial_.findings, trial_.truth, row_.floor);
    trial_.blamed_healthy |= trial_.score.blames_healthy();
    std::vector<Finding> bare = trial_.findings;
    for (Finding& finding : bare) finding.alternatives.clear();
    trial_.first_named = sim::score(bare, trial_.truth, row_.floor).exact;
    trial_.threshold = sim::score(baselines_.threshold(), trial_.truth, row_.floor);
    trial_.voting = sim::score(baselines_.voting(), trial_.truth, row_.floor);
    for (const auto* claims : {&verdict.findings, &verdict.doubts}) {
      for (const Finding& claim : *claims) {
        const auto holds = [&](const auto& fault) { return match(claim, fault) != Match::none; };
        trial_.claims.emplace_back(claim.confidence, std::ranges::any_of(trial_.truth, holds));
      }
    }
    return std::move(trial_);
  }

 private:
  void show_baselines(const Record& record, size_t flow) {
    if (flow != sim::Simulation::kNoFlow) baselines_.add(flow, std::get<Observation>(record));
  }

  // Follow-ups are planned anew each second, from all the evidence so far.
  Verdict diagnose_once() {
    Evidence evidence;
    const auto sink = [&](const Record& record, size_t flow) {
      evidence.add(record);
      show_baselines(record, flow);
    };
    simulation_.run(sink);
    Verdict verdict = diagnose(evidence, topology_);
    for (int second = 0; row_.follow_up_rate > 0 && second < kFollowUpSeconds; ++second) {
      const double now = simulation_.scenario().seconds + second;
      simulation_.follow_up(verdict, row_.follow_up_rate);
      simulation_.step({now, now + 1}, sink);
      verdict = diagnose(evidence, topology_);
    }
    return verdict;
  }

  Verdict watch() {
    Monitor monitor(topology_);
    Feed feed(simulation_, monitor);
    trial_.truth = simulation_.truth();
    trial_.courses.resize(trial_.truth.size());
    const int seconds = simulation_.scenario().seconds;
    Monitor::Update update;
    sim::Truth in_first_window;
    for (int second = 1; second <= seconds; ++second) {
      const double now = second;
      simulation_.step({now - 1, now}, [&](const Record& record, size_t flow) {
        feed.add(record, flow, now);
        show_baselines(record, flow);
      });
      feed.call_roll(now);
      update = monitor.update(now);
      follow(update, now);
      // The floor is for one window, and the faults of a long run all start within its first 15 s.
      if (second == std::min(seconds, 45)) in_first_window = simulation_.truth();
    }
    trial_.truth = std::move(in_first_window);
    for (auto& [id, finding] : latest_) trial_.findings.push_back(std::move(finding));
    return std::move(update.verdict);
  }

  void follow(const Monitor::Update& update, double now) {
    const std::vector<Finding>& open = update.verdict.findings;
    const sim::Score score = sim::score(open, trial_.truth, row_.floor);
    if (score.blames_healthy() && !std::exchange(trial_.blamed_healthy, true)) {
      for (const std::string& line : complaints(score, open, trial_.truth, false))
        trial_.first_blame.push_back(fmt::format("at {} s, {}", now, line));
    }
    for (const Finding& finding : open) latest_[finding.id] = finding;
    for (size_t i = 0; i < trial_.truth.size(); ++i) {
      const sim::TrueFault& fault = trial_.truth[i];
      Course& course = trial_.courses[i];
      Match best = Match::none;
      for (const Finding& finding : open) best = std::max(best, match(finding, fault));
      if (now <= fault.begin_s) continue;
      if (best != Match::none && !course.found_s) course.found_s = now - fault.begin_s;
      if (best == Match::exact && !course.exact_s) course.exact_s = now - fault.begin_s;
      if (best != Match::none) course.closed_s.reset();
      if (best == Match::none && course.found_s && !course.closed_s && fault.end_s &&
          now > *fault.end_s) {
        course.closed_s = now - *fault.end_s;
      }
      course.reopenings += reopenings(i, update.opened);
    }
  }

  // The two directions of a cable may rightly open together, so a second counts once.
  int reopenings(size_t fault, const std::vector<Finding>& opened) {
    std::set<Symptom> symptoms;
    for (const Finding& finding : opened) {
      if (match(finding, trial_.truth[fault]) != Match::none) symptoms.insert(finding.symptom);
    }
    int count = 0;
    for (const Symptom symptom : symptoms) count += opened_.emplace(fault, symptom).second ? 0 : 1;
    return count;
  }

  const Row& row_;
  sim::Simulation simulation_;
  const Topology& topology_;
  sim::Baselines baselines_;
  Trial trial_;
  std::map<uint64_t, Finding> latest_;
  std::set<std::pair<size_t, Symptom>> opened_;  // by fault
};

}  // namespace

Trial run_trial(const Row& row, uint64_t seed) {
  return Runner(row, seed).run();
}

}  // namespace graylink::bench
