#include "service/agent/agent.hpp"

#include <algorithm>
#include <utility>

#include <absl/strings/str_join.h>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "core/util/text.hpp"
#include "verbs/probe_message.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxUnsentPaths = 65'536;
constexpr size_t kMaxProblemBytes = 1024;

std::string scope_of(std::vector<std::string> devices) {
  std::ranges::sort(devices);
  return absl::StrJoin(devices, ",").substr(0, kMaxNameBytes);
}

}  // namespace

Agent::Agent(const SensorSettings& settings)
    : settings_(settings),
      identity_{
          .host = settings.host, .scope = scope_of(settings.ports.devices), .instance = entropy()},
      probers_(settings.ports, settings.traces),
      sensors_(settings) {}

std::optional<int> Agent::run(AgentDriver& driver, const std::stop_token& stop) {
  while (true) {
    const Time began = Clock::now();
    const bool is_stopping = stop.stop_requested();
    // Asked before the results are taken, so that no probe can end in between and be left behind.
    const bool is_last =
        is_stopping ||
        (finishing_ && std::ranges::all_of(probers_.all(), &verbs::Prober::finished));
    Measurements measured;
    if (!identity_.finished) measured.sensors = read_sensors(began, is_last);
    for (const auto& prober : probers_.all()) measured.probes.push_back(prober->take());
    AgentReport report = make_report(measured);
    report.finished = identity_.finished = identity_.finished || is_last;

    std::optional<HubOrders> orders = driver.exchange(report, measured);
    if (orders && orders->phase == HubOrders::Phase::leave) return orders->exit_status;
    if (is_stopping) return std::nullopt;
    std::chrono::milliseconds pause = kReportPeriod;
    if (orders) {
      pause = std::clamp(std::chrono::milliseconds(orders->report_after_ms), 20ms, 2000ms);
      apply(std::move(*orders));
    }
    driver.wait_until(began + pause);
  }
}

void Agent::set_released(bool released) {
  if (std::exchange(released_, released) == released) return;
  if (released) {
    probers_.close();
    sensors_.close();
    view_.sweep = {};
  }
  log::info(fmt::runtime(released ? "released every device and hook" : "resuming"));
}

SensorOutput Agent::read_sensors(Time now, bool is_last) {
  view_.collectors.clear();
  if (released_)
    return {.introduction = {.problems = {"it has been asked to release its devices"}}};
  std::vector<std::string> closed;
  if (settings_.probes && settings_.has_hub()) {
    if (!is_last) closed = probers_.refresh(now);
    view_.collectors.push_back({"probes", !probers_.all().empty(),
                                std::chrono::duration<double>(Clock::now() - now).count()});
  }
  return sensors_.read(now, closed, view_, is_last);
}

std::optional<Introduction> Agent::introduction_if_new(Introduction introduction) {
  introduction.release = GRAYLINK_VERSION;
  for (const auto& prober : probers_.all()) introduction.nics.push_back(prober->endpoint());
  if (!introduction.job_class) introduction.job_class = verbs::class_in(settings_.ports.nccl);
  if (auto& hint = introduction.job_class)
    hint->source = printable(hint->source).substr(0, kMaxNameBytes);
  std::vector<std::string>& problems = introduction.problems;
  problems.insert(problems.begin(), probers_.problems().begin(), probers_.problems().end());
  problems.resize(std::min(problems.size(), kMaxNicsPerAgent));
  for (std::string& problem : problems) problem = problem.substr(0, kMaxProblemBytes);
  introduction.counted.resize(std::min(introduction.counted.size(), kMaxNicsPerAgent));
  offered_ = encode(introduction);
  if (offered_ == introduced_) return std::nullopt;
  introduced_.clear();  // the hub may or may not get this one
  return introduction;
}

void Agent::add_path(const Observation& path) {
  if (unsent_paths_.size() == kMaxUnsentPaths) return;
  unsent_paths_[{path.src, path.dst, path.sport.value_or(0)}] = path;
}

// Until the hub answers, each report repeats the introduction and the paths.
AgentReport Agent::make_report(Measurements& measured) {
  ++identity_.sequence;
  AgentReport report = identity_;
  const Time now = Clock::now();
  report.interval_s = std::chrono::duration<float>(now - std::exchange(last_report_, now)).count();
  SensorOutput& sensors = measured.sensors;
  if (!identity_.finished) report.introduction = introduction_if_new(sensors.introduction);

  for (const verbs::Prober::Results& port : measured.probes) {
    report.stalled = report.stalled || port.stalled;
    for (const Observation& path : port.paths) add_path(path);
    for (size_t i = 0; i < port.probes.size(); ++i) {
      const Observation& probes = port.probes[i];
      report.tallies.push_back(
          {port.tasks[i], probes.size > verbs::kMessageBytes, Tally::of(probes)});
      if (settings_.in_check) report.samples.push_back(probes);
    }
  }
  for (const auto& [key, path] : unsent_paths_) report.observations.push_back(path);
  std::ranges::move(std::exchange(sensors.observations, {}),
                    std::back_inserter(report.observations));
  report.ports = sensors.ports;
  std::ranges::copy(sensors.records, std::back_inserter(unsent_records_));
  report.records = take_report_lines(unsent_records_);
  return report;
}

void Agent::apply(HubOrders orders) {
  introduced_ = orders.introduce ? "" : offered_;
  unsent_paths_.clear();
  if (orders.introduce) {
    for (const auto& prober : probers_.all()) {
      for (const Observation& path : prober->paths()) add_path(path);
    }
  }
  if (orders.assignments) {
    identity_.tasks_version = orders.tasks_version;
    if (const auto& tasks = *orders.assignments; !tasks.empty())
      view_.trace_s_per_flow =
          tasks.front().task.trace_gap_s / static_cast<double>(2 * tasks.size());
    probers_.assign(std::move(*orders.assignments), orders.packets_per_second);
  }
  if (std::exchange(trace_round_, orders.trace_round) != orders.trace_round)
    std::ranges::for_each(probers_.all(), &verbs::Prober::retrace);
  finishing_ = orders.phase == HubOrders::Phase::finish;
  if (finishing_) std::ranges::for_each(probers_.all(), &verbs::Prober::finish);
}

}  // namespace graylink::service
