// What is wrong with every link alike, and so shows only against the past or an expectation.
#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/evidence/placement.hpp"
#include "core/findings/counters/clues.hpp"
#include "core/findings/drift/load.hpp"
#include "core/findings/drift/review.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::drift {
namespace {

constexpr float kLeastTimed = 4;
constexpr size_t kLeastFlows = 2;
// The same fabric measures this much apart from one day to the next.
constexpr double kStampedRise = 1.2;
constexpr double kLeastStampedUs = 0.5;
constexpr double kSoftwareRise = 2;
constexpr double kLeastShareOfBaseline = 0.8;  // of its bandwidth

// Flows that should take as long: by the links of one way, their size and their clock.
using Kind = std::tuple<uint32_t, uint32_t, bool>;

bool meets_suspect(const Flow& flow, const Suspect& suspect, const Router& router) {
  const auto is_it = [&](GroupId group) {
    return std::ranges::any_of(router.groups().links(group), [&](LinkId link) {
      return suspect.id == (suspect.kind == Suspect::Kind::link ? link : router.head(link));
    });
  };
  return suspect.kind != Suspect::Kind::host &&
         (std::ranges::any_of(flow.forward, is_it) || std::ranges::any_of(flow.back, is_it));
}

// The sorted round trips of the flows that no finding slows.
std::map<Kind, std::vector<double>> round_trips(const Window& window,
                                                std::span<const Finding> findings) {
  const FlowTable& table = window.table();
  std::map<Kind, std::vector<double>> times;
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const auto slows_it = [&](const Finding& finding) {
      return finding.added_delay_us && meets_suspect(flow, finding.suspect, *table.router);
    };
    if (!flow.is_probe() || flow.manner != 0 || std::ranges::any_of(findings, slows_it)) continue;
    for (const size_t size : {kSmall, kLarge}) {
      const Tally& tally = window[id][size];
      if (tally.timed < kLeastTimed) continue;
      times[{flow.forward.size(), flow.bytes[size], tally.software_clock}].push_back(tally.low_us);
    }
  }
  for (auto& [kind, us] : times) std::ranges::sort(us);
  return times;
}

std::optional<double> usual_gbps(const DriftLog& log) {
  std::vector<double> rates;
  rates.reserve(log.transfers().size());
  for (const Transfer& transfer : log.transfers()) rates.push_back(transfer.gbps);
  std::ranges::sort(rates);
  return rates.empty() ? std::nullopt : std::optional(quantile(rates, 0.75));
}

Finding everywhere(Symptom symptom, Cause cause) {
  Finding finding{.symptom = symptom, .cause = cause, .confidence = clues::kSure};
  finding.suspect.id = Suspect::kOffFabric;
  finding.suspect.from = finding.suspect.to = "*";
  finding.suspect.probability = clues::kSure;
  finding.next_steps.emplace_back(
      "No link stands out, so look at what they share: the NICs' firmware and drivers, and the "
      "switches' software and QoS settings.");
  return finding;
}

void compare_delay(const Baseline& baseline, const Window& whole, Verdict& verdict) {
  const std::map<Kind, std::vector<double>> now = round_trips(whole, verdict.findings);
  // Software stamps include the hosts' own time, which a NIC's probes to itself measure.
  double busier = 1;
  for (const auto& [links, size, software, us] : baseline.round_trips) {
    const auto own = now.find({0, size, true});
    if (links == 0 && software && us > 0 && own != now.end())
      busier = std::max(busier, median(own->second) / us);
  }

  Finding finding = everywhere(Symptom::delay, Cause::added_delay);
  size_t compared = 0;
  for (const auto& [links, size, software, us] : baseline.round_trips) {
    const auto same = now.find({links, size, software});
    if (links == 0 || same == now.end() || same->second.size() < kLeastFlows) continue;
    ++compared;
    const double most =
        software ? kSoftwareRise * busier * us : std::max(kStampedRise * us, us + kLeastStampedUs);
    if (quantile(same->second, 0.25) <= most) continue;
    const double typical = median(same->second);
    finding.added_delay_us = std::max(finding.added_delay_us.value_or(0), typical - us);
    finding.evidence.push_back(fmt::format(
        "round trips of {} bytes between NICs {} apart take {}, against {} in the baseline, on {}",
        size, count_of(links, "link"), format_microseconds(typical), format_microseconds(us),
        count_of(same->second.size(), "flow")));
  }
  if (finding.added_delay_us) {
    verdict.findings.push_back(std::move(finding));
  } else if (compared > 0) {
    verdict.notes.emplace_back("Round trips are no slower than in the baseline, fabric-wide.");
  } else {
    verdict.notes.emplace_back(
        "No round trips could be compared with the baseline's, which needs paths of the same "
        "length, the same packet sizes and the same kind of clock.");
  }
}

void compare_bandwidth(const DriftLog& log, Verdict& verdict) {
  const std::optional<double> gbps = usual_gbps(log);
  if (!gbps) return;
  Finding finding = everywhere(Symptom::bandwidth, Cause::reduced_rate);
  const auto say = [&](std::string_view standard, double wanted) {
    finding.evidence.push_back(fmt::format("three in four of {} carried {} or less, where {} {}",
                                           count_of(log.transfers().size(), "transfer"),
                                           format_gbps(*gbps), standard, format_gbps(wanted)));
  };
  const double expected = log.transfers().back().expected_gbps.value_or(0);
  const double before = log.baseline() ? log.baseline()->gbps.value_or(0) : 0;
  if (!meets(*gbps, expected)) say("you expect", expected);
  if (*gbps < kLeastShareOfBaseline * before) say("the baseline has", before);
  if (!finding.evidence.empty()) verdict.findings.push_back(std::move(finding));
}

}  // namespace

std::vector<Record> baseline_of(const Evidence& evidence, const Topology& declared) {
  const Placement placement(evidence, declared);
  const Timeline timeline = evidence.timeline();
  Window whole(evidence, timeline, placement.table(), timeline.span.end);
  const DriftLog& log = evidence.logs().drift;
  Baseline baseline{.gbps = usual_gbps(log)};
  for (const auto& [kind, times] : round_trips(whole.widen(timeline.span.begin), {})) {
    const auto& [links, size, software] = kind;
    if (baseline.round_trips.size() < Baseline::kMaxRoundTrips)
      baseline.round_trips.push_back({links, size, software, median(times)});
  }
  if (baseline.round_trips.empty() && !baseline.gbps) return {};

  std::vector<Record> records{record_of(std::move(baseline))};
  for (const DriftLog::Nic& nic : log.nics()) {
    Settings settings = nic.settings;
    settings.of_baseline = true;
    if (!settings.values.empty()) records.push_back(record_of(std::move(settings)));
  }
  return records;
}

void compare_whole(const Evidence& evidence, const Window& whole, Verdict& verdict) {
  const DriftLog& log = evidence.logs().drift;
  if (const std::optional<Baseline>& baseline = log.baseline())
    compare_delay(*baseline, whole, verdict);
  compare_bandwidth(log, verdict);
  if (!verdict.findings.empty()) verdict.status = Status::degraded;
}

}  // namespace graylink::drift
