#include "service/agent/agent.hpp"

#include <utility>

#include "base/entropy.hpp"
#include "verbs/probe_message.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxUnsentPaths = 65'536;
constexpr size_t kMaxProblemBytes = 1024;

}  // namespace

Agent::Agent(AgentReport identity, verbs::PortChoice choice, bool traces)
    : identity_(std::move(identity)), probers_(std::move(choice), traces) {
  identity_.instance = entropy();
}

Agent::Results Agent::take() {
  Results results;
  results.reserve(probers_.all().size());
  for (const auto& prober : probers_.all()) results.push_back(prober->take());
  return results;
}

void Agent::add_path(const Observation& path) {
  if (unsent_paths_.size() == kMaxUnsentPaths) return;
  unsent_paths_[{path.src, path.dst, path.sport.value_or(0)}] = path;
}

AgentReport Agent::report(const Results& results, Introduction introduction, Time now) {
  ++identity_.sequence;
  AgentReport report = identity_;
  report.interval_s = std::chrono::duration<float>(now - std::exchange(last_report_, now)).count();

  introduction.release = GRAYLINK_VERSION;
  for (const auto& prober : probers_.all()) introduction.nics.push_back(prober->endpoint());
  std::vector<std::string>& problems = introduction.problems;
  problems.insert(problems.begin(), probers_.problems().begin(), probers_.problems().end());
  problems.resize(std::min(problems.size(), kMaxNicsPerAgent));
  for (std::string& problem : problems) problem = problem.substr(0, kMaxProblemBytes);
  introduction.counted.resize(std::min(introduction.counted.size(), kMaxNicsPerAgent));
  offered_ = encode(introduction);
  if (offered_ != introduced_) {
    report.introduction = std::move(introduction);
    introduced_.clear();  // the hub may or may not get this one
  }

  for (const verbs::Prober::Results& port : results) {
    report.disturbed = report.disturbed || port.disturbed;
    for (const Observation& path : port.paths) add_path(path);
    for (size_t i = 0; i < port.probes.size(); ++i) {
      const Observation& probes = port.probes[i];
      if (identity_.ranks > 0) {
        report.observations.push_back(probes);
      } else {
        const bool large = probes.size > verbs::kMessageBytes;
        report.tallies.push_back({port.tasks[i], large, Tally::of(probes)});
      }
    }
  }
  for (const auto& [key, path] : unsent_paths_) report.observations.push_back(path);
  return report;
}

void Agent::obey(HubOrders orders) {
  introduced_ = orders.introduce ? "" : offered_;
  unsent_paths_.clear();
  if (orders.introduce) {
    for (const auto& prober : probers_.all()) {
      for (const Observation& path : prober->paths()) add_path(path);
    }
  }
  if (orders.assignments) {
    identity_.tasks_version = orders.tasks_version;
    probers_.assign(std::move(*orders.assignments), orders.packets_per_second);
  }
}

}  // namespace graylink::service
