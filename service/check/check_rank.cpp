#include "service/check/check_rank.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "counters/increments.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 200ms;
constexpr auto kQuietWait = 3s;  // ranks never start at quite the same time
constexpr auto kCounterPatience = 500ms;

// A port that passes more packets a second than its probes and this is in use.
constexpr double kProbePacketsPerRate = 8;
constexpr double kIdlePacketRate = 200;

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
    collector_.emplace(counters::CollectorOptions{
        .sysfs = settings.sysfs, .devices = settings.ports.devices, .settings = true});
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
  if (load_answer_.number != 0) report.load = encode(load_answer_);
  std::vector<Record> settings;
  if (report.sequence == 1) settings = settings_news_.take(before_);
  if (finished && collector_) {
    const counters::Sweep after = collector_->sweep(kCounterPatience);
    report.ports = counters::port_records(before_, after, host_);
    std::ranges::move(settings_news_.take(after), std::back_inserter(settings));
    collector_.reset();
    for (PortRecord port : report.ports) {
      const double seconds = port.interval_s.value_or(0);
      if (!port.counts.contains(Count::tx_packets) || seconds <= 0) continue;
      const uint64_t packets = port.counts[Count::tx_packets] + port.counts[Count::rx_packets];
      packet_rates_[port.node] = static_cast<double>(packets) / seconds;
    }
  }
  report.records = take_report_lines(settings);
  return report;
}

void CheckRank::take_step(LoadStep step, const LoadOrder::End& end, LoadAnswer::End& answer) {
  const auto& probers = agent_.probers().all();
  const auto prober = std::ranges::find(probers, end.prober,
                                        [](const auto& it) { return it->endpoint().address.key; });
  if (prober == probers.end()) throw Error("its port is closed");
  const verbs::PortInfo& port = (*prober)->port();
  const auto rate = packet_rates_.find(NicIdentity{host_, port.name}.default_name());
  if (rate == packet_rates_.end()) throw Error("no counters show that it is idle");
  if (rate->second > kProbePacketsPerRate * probe_rate_ + kIdlePacketRate)
    throw Error("it is in use, at {} packets a second",
                format_count(static_cast<uint64_t>(rate->second)));

  std::optional<verbs::LoadConnection>& connection = connections_.at(end.prober);
  if (step == LoadStep::offer) answer.offer = connection.emplace(port).offer();
  if (step == LoadStep::ask) return;
  if (!connection) throw Error("it has no connection");
  if (step == LoadStep::connect) connection->connect(end.way, end.remote);
  if (step == LoadStep::write && end.writes) answer.gbps = connection->write();
}

// The NICs take their steps side by side.
void CheckRank::obey(const LoadOrder& order) {
  if (order.step == LoadStep::offer) connections_.clear();
  std::set<uint64_t> probers;
  for (const LoadOrder::End& end : order.ends) {
    if (!probers.insert(end.prober).second || probers.size() > kMaxNicsPerAgent)
      throw Error("rank 0's orders are damaged; run the same release of graylink on every host");
    connections_.try_emplace(end.prober);
  }
  load_answer_ = {order.number, std::vector<LoadAnswer::End>(order.ends.size())};
  std::vector<std::jthread> threads;
  threads.reserve(order.ends.size());
  for (size_t i = 0; i < order.ends.size(); ++i) {
    threads.emplace_back([&, i] {
      LoadAnswer::End& answer = load_answer_.ends[i];
      answer.prober = order.ends[i].prober;
      try {
        take_step(order.step, order.ends[i], answer);
      } catch (const std::runtime_error& error) {
        answer.problem = error.what();
      }
    });
  }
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
    const bool has_load = finishing_ && !orders.load.empty();
    probe_rate_ = orders.packets_per_second;
    if (has_load) obey(decode_load_order(orders.load));
    agent_.obey(std::move(orders));
    if (finishing_) std::ranges::for_each(agent_.probers().all(), &verbs::Prober::finish);
    if (!has_load)
      sleep_for(finishing_ ? std::min(kRetry, pause) : pause,
                finishing_ ? std::stop_token() : stop);
    report = next_report();
  }
}

}  // namespace graylink::service
