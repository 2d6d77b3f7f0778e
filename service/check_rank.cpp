#include "service/check_rank.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/error.hpp"
#include "counters/increments.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 200ms;
constexpr auto kQuietWait = 3s;  // ranks never start at quite the same time
constexpr auto kCounterPatience = 500ms;

// Says that rank 0 is not answering, and throws once that has lasted too long.
void bear_with(const ConnectionError& error, bool has_joined, Clock::duration silence,
               Clock::duration patience) {
  if (silence > patience) {
    throw Error("rank 0 {}: {}; check that it is running, and that no firewall is in the way",
                has_joined ? "stopped answering" : "never arrived", error.what());
  }
  if (!has_joined && silence > kQuietWait)
    log::progress(fmt::format("waiting for rank 0: {}", error.what()));
}

}  // namespace

CheckRank::CheckRank(const CheckSettings& settings)
    : host_(settings.host),
      agent_({.rank = settings.membership.rank, .ranks = settings.membership.ranks, .host = host_},
             settings.ports) {
  Probers& probers = agent_.probers();
  probers.open();
  if (probers.all().empty() && settings.membership.ranks == 1) {
    throw Error("{}", probers.problems().front());
  }
  for (const std::string& problem : probers.problems()) log::warn("not probing from {}", problem);
  if (settings.counters) {
    collector_.emplace(counters::CollectorOptions{settings.sysfs, settings.ports.devices});
    before_ = collector_->sweep(kCounterPatience);
  }
}

AgentReport CheckRank::next_report() {
  // Asked before the results are taken, so that nothing can settle in between and be left behind.
  const bool finished =
      finishing_ && std::ranges::all_of(agent_.probers().all(), &verbs::Prober::finished);
  Introduction introduction;
  for (const counters::PortTotals& port : before_.ports) {
    introduction.counted.push_back(counters::nic_record(port.id, host_).identity);
  }
  AgentReport report = agent_.report(agent_.take(), std::move(introduction), Clock::now());
  report.finished = finished;
  if (finished && collector_) {
    report.ports = counters::port_records(before_, collector_->sweep(kCounterPatience), host_);
    collector_.reset();
  }
  return report;
}

std::optional<int> CheckRank::run(const HubLink& hub, std::chrono::milliseconds patience,
                                  const std::stop_token& stop) {
  Time last_answer = Clock::now();
  AgentReport report = next_report();
  while (true) {
    HubOrders orders;
    try {
      orders = hub(report);
    } catch (const ConnectionError& error) {
      if (stop.stop_requested()) return std::nullopt;
      bear_with(error, report.sequence > 1, Clock::now() - last_answer, patience);
      sleep_for(kRetry, stop);
      continue;
    }
    if (report.sequence == 1 && report.rank != 0) log::end_progress();
    last_answer = Clock::now();
    if (orders.phase == HubOrders::Phase::leave) return orders.exit_status;
    if (report.finished && stop.stop_requested()) return std::nullopt;

    finishing_ = finishing_ || stop.stop_requested() || orders.phase == HubOrders::Phase::finish;
    const std::chrono::milliseconds pause(orders.report_after_ms);
    agent_.obey(std::move(orders));
    if (finishing_) std::ranges::for_each(agent_.probers().all(), &verbs::Prober::finish);
    sleep_for(finishing_ ? kRetry : pause, finishing_ ? std::stop_token() : stop);
    report = next_report();
  }
}

}  // namespace graylink::service
