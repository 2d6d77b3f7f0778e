#include "core/findings/hosts.hpp"

#include <fmt/core.h>

#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr double kSure = 0.99;
constexpr double kSlowOverUsual = 8;
constexpr double kLeastSlownessUs = 50;
constexpr size_t kLeastHosts = 3;
constexpr float kLeastTimed = 24;

Case certain(Suspect suspect, Symptom symptom, double confidence, std::string evidence) {
  suspect.probability = confidence;
  Case made{
      .finding = {.suspect = std::move(suspect), .symptom = symptom, .confidence = confidence},
      .gain = INFINITY,
      .agreeing = 2};
  if (!evidence.empty()) made.finding.evidence.push_back(std::move(evidence));
  return made;
}

Suspect host_named(const std::string& name) {
  return {.kind = Suspect::Kind::host, .name = name};
}

// The mean logarithm of a host's times, which one stall does not carry away.
struct HostTime {
  double log_sum = 0;
  float timed = 0;

  double us() const { return timed < kLeastTimed ? 0 : std::exp(log_sum / timed); }
};

std::vector<HostTime> times_by_host(const Window& window, float Tally::* time, NodeId Flow::* end) {
  const FlowTable& table = window.table();
  std::vector<HostTime> hosts(table.hosts.size());
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    if (!flow.is_probe()) continue;
    for (const Tally& tally : window[id]) {
      if (tally.*time <= 0) continue;
      HostTime& host = hosts[table.host_of[flow.*end]];
      host.log_sum += tally.timed * std::log(tally.*time);
      host.timed += tally.timed;
    }
  }
  return hosts;
}

}  // namespace

std::vector<Case> slow_hosts(const Window& window) {
  std::vector<Case> cases;
  std::vector<bool> is_named(window.table().hosts.size());
  for (const auto& [time, end, task] :
       {std::tuple{&Tally::responder_us, &Flow::dst, "answer a probe"},
        {&Tally::prober_us, &Flow::src, "wake for its own probes"}}) {
    const std::vector<HostTime> hosts = times_by_host(window, time, end);
    std::vector<double> known;
    for (const HostTime& host : hosts) {
      if (host.us() > 0) known.push_back(host.us());
    }
    if (known.size() < kLeastHosts) continue;
    const double usual = median(std::move(known));
    for (size_t id = 0; id < hosts.size(); ++id) {
      const double us = hosts[id].us();
      if (us < std::max(kSlowOverUsual * usual, usual + kLeastSlownessUs) || is_named[id]) continue;
      is_named[id] = true;
      Case& slow = cases.emplace_back(
          certain(host_named(window.table().hosts[id].name), Symptom::delay, kSure,
                  fmt::format("it takes {} to {}, and other hosts take {}", format_microseconds(us),
                              task, format_microseconds(usual))));
      slow.finding.cause = Cause::slow_host;
      slow.finding.added_delay_us = us - usual;
      slow.agreeing = 1;
    }
  }
  return cases;
}

std::vector<Case> silent_hosts(const Window& window) {
  std::vector<Case> cases;
  for (const uint32_t host : window.silent_hosts()) {
    cases.push_back(
        certain(host_named(window.table().hosts[host].name), Symptom::absent, kSure,
                "its agent neither reports nor answers; probes to it are not counted as loss"));
  }
  return cases;
}

Case absent_host(const AbsenceRecord& absence) {
  return certain(host_named(absence.name), Symptom::absent, 1, absence.reason);
}

Case isolated_nic(const Topology& fabric, NodeId nic) {
  return certain(
      Suspect::of_node(fabric, nic), Symptom::unreachable, kSure,
      "no probe got through to or from it, though the NICs that it tried all reach others");
}

}  // namespace graylink
