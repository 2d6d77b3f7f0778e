#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/topology/names.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

// The mean logarithm of a host's times, which one stall does not carry away.
struct MeanTime {
  double log_sum = 0;
  float timed = 0;

  double us() const { return timed < kParams.hosts.min_samples ? 0 : std::exp(log_sum / timed); }
};

std::vector<MeanTime> times_by_host(const Window& window, float Tally::* time, NodeId Flow::* end) {
  const FlowTable& table = window.table();
  std::vector<MeanTime> hosts(table.hosts.size());
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    if (!flow.is_probe()) continue;
    for (const Tally& tally : window[id]) {
      if (tally.*time <= 0) continue;
      MeanTime& host = hosts[table.host_of[flow.*end]];
      host.log_sum += tally.timed * std::log(tally.*time);
      host.timed += tally.timed;
    }
  }
  return hosts;
}

}  // namespace

Candidates slow_hosts(const Window& window) {
  const auto& p = kParams.hosts;
  Candidates found;
  std::vector<bool> is_named(window.table().hosts.size());
  for (const bool is_responder : {true, false}) {
    const std::vector<MeanTime> hosts =
        is_responder ? times_by_host(window, &Tally::responder_us, &Flow::dst)
                     : times_by_host(window, &Tally::prober_us, &Flow::src);
    std::vector<double> known;
    for (const MeanTime& host : hosts) {
      if (host.us() > 0) known.push_back(host.us());
    }
    if (known.size() < p.min_hosts) continue;
    const double usual = median(std::move(known));
    for (size_t id = 0; id < hosts.size(); ++id) {
      const double us = hosts[id].us();
      if (us < std::max(p.slow_ratio * usual, usual + p.min_slow_us) || is_named[id]) continue;
      is_named[id] = true;
      found.push_back(direct_candidate({Suspect::of_host(window.table().hosts[id].name)},
                                       Symptom::delay, Cause::slow_host,
                                       posterior_after(kParams.confidence.conclusive),
                                       {fact::HostTime{is_responder, us, usual}}));
      found.back().finding.added_delay_us = us - usual;
    }
  }
  return found;
}

Candidates missing_hosts(const Window& window, std::span<const AbsenceRecord> absences) {
  const FlowTable& table = window.table();
  const double inferred = posterior_after(kParams.confidence.conclusive);
  Candidates found;
  const auto add = [&](Suspect suspect, Symptom symptom, double posterior, Fact fact) {
    found.push_back(direct_candidate({std::move(suspect)}, symptom, Cause::undetermined, posterior,
                                     {std::move(fact)}));
  };
  for (const uint32_t host : window.silent_hosts()) {
    const std::string& name = table.hosts[host].name;
    const auto is_it = [&](const AbsenceRecord& it) { return name_key(it.name) == name_key(name); };
    if (std::ranges::none_of(absences, is_it))
      add(Suspect::of_host(name), Symptom::absent, inferred, fact::Sign::agent_is_silent);
  }
  for (const NodeId nic : table.isolated) {
    add(Suspect::of_node(*table.fabric, nic), Symptom::unreachable, inferred,
        fact::Sign::reaches_no_one);
  }
  for (const AbsenceRecord& absence : absences)
    add(Suspect::of_host(absence.name), Symptom::absent, 1, fact::Reported{absence.reason});
  return found;
}

}  // namespace graylink::sources
