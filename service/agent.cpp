#include "service/agent.hpp"

#include <algorithm>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/error.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 200ms;
constexpr auto kQuietWait = 3s;  // ranks never start at quite the same time

}  // namespace

Agent::Agent(std::string host, const Membership& membership, const verbs::PortChoice& choice)
    : report_{.rank = membership.rank,
              .ranks = membership.ranks,
              .host = std::move(host),
              .instance = entropy()} {
  std::vector<verbs::PortInfo> ports = verbs::find_ports(choice);
  if (ports.empty()) throw Error("{}", verbs::explain_no_devices());
  if (ports.size() > kMaxNicsPerAgent) {
    throw Error("there are more than {} RDMA ports; choose some with --device", kMaxNicsPerAgent);
  }
  std::vector<std::string> problems;
  for (verbs::PortInfo& port : ports) {
    try {
      if (!port.problem.empty()) throw Error("{}: {}", port.name, port.problem);
      probers_.push_back(std::make_unique<verbs::Prober>(std::move(port)));
      report_.nics.push_back(probers_.back()->endpoint());
    } catch (const std::runtime_error& error) {
      problems.emplace_back(error.what());
    }
  }
  if (probers_.empty()) report_.problem = problems.front();
  if (probers_.empty() && membership.ranks == 1) throw Error("{}", report_.problem);
  for (const std::string& problem : problems) log::warn("not probing from {}", problem);
}

void Agent::prepare_report() {
  ++report_.sequence;
  // Asked before the results are taken, so that nothing can settle in between and be left behind.
  report_.finished = finishing_ && std::ranges::all_of(probers_, &verbs::Prober::finished);
  report_.observations.clear();
  report_.disturbed = false;
  for (const auto& prober : probers_) {
    verbs::Prober::Results results = prober->take();
    std::ranges::move(results.observations, std::back_inserter(report_.observations));
    report_.disturbed = report_.disturbed || results.disturbed;
  }
}

void Agent::obey(HubOrders& orders) {
  report_.nics.clear();
  report_.tasks_received += static_cast<uint32_t>(orders.assignments.size());
  std::vector<std::vector<verbs::ProbeTask>> tasks(probers_.size());
  for (Assignment& assignment : orders.assignments) {
    if (assignment.nic < tasks.size()) tasks[assignment.nic].push_back(std::move(assignment.task));
  }
  for (size_t i = 0; i < probers_.size(); ++i) {
    if (!tasks[i].empty()) probers_[i]->add(std::move(tasks[i]), orders.packets_per_second);
    if (finishing_) probers_[i]->finish();
  }
}

std::optional<int> Agent::run(const HubLink& hub, std::chrono::milliseconds patience,
                              const std::stop_token& stop) {
  Time last_answer = Clock::now();
  prepare_report();
  while (true) {
    HubOrders orders;
    try {
      orders = hub(report_);
    } catch (const ConnectionError& error) {
      if (stop.stop_requested()) return std::nullopt;
      const bool has_joined = report_.sequence > 1;
      if (Clock::now() - last_answer > patience) {
        throw Error("rank 0 {}: {}; check that it is running, and that no firewall is in the way",
                    has_joined ? "stopped answering" : "never arrived", error.what());
      }
      if (!has_joined && Clock::now() - last_answer > kQuietWait)
        log::progress(fmt::format("waiting for rank 0: {}", error.what()));
      sleep_for(kRetry, stop);
      continue;
    }
    if (report_.sequence == 1 && report_.rank != 0) log::end_progress();
    last_answer = Clock::now();
    if (orders.phase == HubOrders::Phase::leave) return orders.exit_status;
    if (report_.finished && stop.stop_requested()) return std::nullopt;

    finishing_ = finishing_ || stop.stop_requested() || orders.phase == HubOrders::Phase::finish;
    obey(orders);
    sleep_for(finishing_ ? kRetry : orders.report_after, finishing_ ? std::stop_token() : stop);
    prepare_report();
  }
}

}  // namespace graylink::service
