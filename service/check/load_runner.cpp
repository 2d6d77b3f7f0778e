#include "service/check/load_runner.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

// A port that passes more packets a second than its probes and this is in use.
constexpr double kProbePacketsPerRate = 8;
constexpr double kIdlePacketRate = 200;

}  // namespace

void LoadRunner::count(std::span<const PortRecord> ports, double probe_packets_per_second) {
  probe_rate_ = std::max(probe_rate_, probe_packets_per_second);
  for (PortRecord port : ports) {
    if (!port.counts.contains(Count::tx_packets) || port.interval_s <= 0) continue;
    Traffic& traffic = traffic_[port.node];
    traffic.packets +=
        static_cast<double>(port.counts[Count::tx_packets] + port.counts[Count::rx_packets]);
    traffic.seconds += port.interval_s.value_or(0);
  }
}

void LoadRunner::take_step(LoadStep step, const LoadOrder::End& end, LoadAnswer::End& answer) {
  const auto& probers = probers_.all();
  const auto prober = std::ranges::find(probers, end.prober,
                                        [](const auto& it) { return it->endpoint().address.key; });
  if (prober == probers.end()) throw Error("its port is closed");
  const verbs::PortInfo& port = (*prober)->port();
  const auto traffic = traffic_.find(NicIdentity{host_, port.name}.default_name());
  if (traffic == traffic_.end()) throw Error("no counters show that it is idle");
  const double rate = traffic->second.packets / traffic->second.seconds;
  if (rate > kProbePacketsPerRate * probe_rate_ + kIdlePacketRate)
    throw Error("it is in use, at {} packets a second", format_count(static_cast<uint64_t>(rate)));

  std::optional<verbs::LoadConnection>& connection = connections_.at(end.prober);
  if (step == LoadStep::offer) answer.offer = connection.emplace(port).offer();
  if (step == LoadStep::ask) return;
  if (!connection) throw Error("it has no connection");
  if (step == LoadStep::connect) connection->connect(end.way, end.remote);
  if (step == LoadStep::write && end.writes) answer.gbps = connection->write();
}

LoadAnswer LoadRunner::run(const LoadOrder& order) {
  if (order.step == LoadStep::offer) connections_.clear();
  std::set<uint64_t> probers;
  for (const LoadOrder::End& end : order.ends) {
    if (!probers.insert(end.prober).second || probers.size() > kMaxNicsPerAgent)
      throw Error("rank 0's orders are damaged; run the same release of graylink on every host");
    connections_.try_emplace(end.prober);
  }
  LoadAnswer answers{order.number, std::vector<LoadAnswer::End>(order.ends.size())};
  std::vector<std::jthread> threads;
  threads.reserve(order.ends.size());
  for (size_t i = 0; i < order.ends.size(); ++i) {
    threads.emplace_back([&, i] {
      LoadAnswer::End& answer = answers.ends[i];
      answer.prober = order.ends[i].prober;
      try {
        take_step(order.step, order.ends[i], answer);
      } catch (const std::runtime_error& error) {
        answer.problem = error.what();
      }
    });
  }
  threads.clear();
  return answers;
}

}  // namespace graylink::service
