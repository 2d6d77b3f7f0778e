#include "service/agent/backlog.hpp"

#include <utility>

#include "core/records/record_json.hpp"

namespace graylink::service {
namespace {

void add_sample(std::vector<double>& to, const std::vector<double>& from) {
  if (!from.empty()) to.push_back(from.front());
}

// With no hub to say whether the other agent was running, a probe counts as lost only if a later
// reply showed that it was.
void add_probes(Observation& sum, const Observation& more) {
  const uint64_t forward = more.lost_forward.value_or(0);
  const uint64_t back = more.lost_return.value_or(0);
  sum.t = more.t;
  sum.interval_s = sum.interval_s.value_or(0) + more.interval_s.value_or(0);
  sum.sent += more.sent - more.lost + forward + back;
  sum.lost += forward + back;
  sum.lost_forward = sum.lost_forward.value_or(0) + forward;
  sum.lost_return = sum.lost_return.value_or(0) + back;
  if (!more.rtt_us.empty()) sum.clock = more.clock;
  add_sample(sum.rtt_us, more.rtt_us);
  add_sample(sum.responder_us, more.responder_us);
  add_sample(sum.prober_us, more.prober_us);
  add_sample(sum.train_us, more.train_us);
  add_sample(sum.return_train_us, more.return_train_us);
}

Observation without_counts(const Observation& o) {
  return {.kind = o.kind,
          .src = o.src,
          .dst = o.dst,
          .sport = o.sport,
          .return_sport = o.return_sport,
          .flow_label = o.flow_label,
          .size = o.size,
          .tclass = o.tclass};
}

}  // namespace

void Backlog::add(std::span<const verbs::Prober::Results> results, const Probers& probers,
                  const std::string& host) {
  for (size_t port = 0; port < results.size(); ++port) {
    const verbs::Prober::Results& result = results[port];
    if (result.stalled || result.probes.empty()) continue;
    const verbs::Endpoint& nic = probers.all()[port]->endpoint();
    const NicIdentity identity{host, nic.device, nic.address.ip, nic.guid};
    nics_[identity.default_name()] = {result.probes.front().src, identity};
    for (size_t i = 0; i < result.probes.size(); ++i) {
      const Observation& probes = result.probes[i];
      const auto [sum, is_new] = probes_.try_emplace({result.tasks[i], probes.size.value_or(0)});
      if (is_new) sum->second = without_counts(probes);
      add_probes(sum->second, probes);
    }
  }
}

void Backlog::add(std::span<const PortRecord> ports) {
  for (const PortRecord& port : ports) {
    PortRecord& sum = ports_[port.node];
    const PortRecord before = std::exchange(sum, port);
    if (before.interval_s) sum.interval_s = *before.interval_s + port.interval_s.value_or(0);
    for (const auto& [count, value] : before.counts) sum.counts[count] += value;
  }
}

void Backlog::add(std::span<const Record> records) {
  for (const Record& record : records) {
    if (unbox<DriverRecord>(record) != nullptr) events_ += to_line(record);
  }
}

std::string Backlog::lines(const Probers& probers) const {
  std::string lines;
  for (const auto& [default_name, nic] : nics_) {
    lines += to_line(nic);
    if (const auto counted = ports_.find(default_name); counted != ports_.end()) {
      PortRecord port = counted->second;
      port.node = nic.name;
      lines += to_line(port);
    }
  }
  if (lines.empty()) return events_;
  for (const auto& prober : probers.all()) {
    for (const Observation& path : prober->paths()) lines += to_line(path);
  }
  for (const auto& [key, probes] : probes_) {
    if (probes.has_counts()) lines += to_line(probes);
  }
  return lines + events_;
}

}  // namespace graylink::service
