// What is wrong with every link alike, and so shows only against the past or an expectation.
#include "core/findings/sources/baseline.hpp"

#include <algorithm>

#include "core/evidence/logs.hpp"
#include "core/evidence/parameters.hpp"
#include "core/evidence/placement.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/inference/bottlenecks.hpp"
#include "core/util/statistics.hpp"

namespace graylink::sources {
namespace {

constexpr float kMinBaselineSamples = 4;

// Flows that should take as long: by the links of one way, their size and their clock.
using FlowClass = std::tuple<uint32_t, uint32_t, bool>;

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
std::map<FlowClass, std::vector<double>> round_trips(const Window& window,
                                                     std::span<const Finding> findings) {
  const FlowTable& table = window.table();
  std::map<FlowClass, std::vector<double>> times;
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const auto slows_it = [&](const Finding& finding) {
      return finding.added_delay_us && meets_suspect(flow, finding.suspect, *table.router);
    };
    if (!flow.is_probe() || std::ranges::any_of(findings, slows_it)) continue;
    for (const size_t size : {kSmall, kLarge}) {
      const Tally& tally = window[id][size];
      if (tally.timed < kMinBaselineSamples) continue;
      times[{flow.forward.size(), flow.bytes[size], tally.software_clock}].push_back(tally.low_us);
    }
  }
  for (auto& [kind, us] : times) std::ranges::sort(us);
  return times;
}

std::optional<double> usual_gbps(const DriftLog& log) {
  std::vector<double> rates;
  rates.reserve(log.transfers().size());
  for (const drift::Transfer& transfer : log.transfers()) rates.push_back(transfer.gbps);
  std::ranges::sort(rates);
  return rates.empty() ? std::nullopt : std::optional(quantile(rates, 0.75));
}

Candidate everywhere(Symptom symptom, Cause cause) {
  return direct_candidate({{.id = Suspect::kOffFabric, .from = "*", .to = "*"}}, symptom, cause,
                          posterior_after(kParams.confidence.conclusive), {});
}

Candidate compare_delay(const drift::Baseline& baseline, const Window& whole,
                        std::span<const Finding> findings, Notes& notes) {
  const std::map<FlowClass, std::vector<double>> now = round_trips(whole, findings);

  // Software stamps include the hosts' own time, which a NIC's probes to itself measure.
  double busier = 1;
  for (const auto& [links, size, software, us] : baseline.round_trips) {
    const auto own = now.find({0, size, software});
    if (links == 0 && noise_of(software).includes_host_time && us > 0 && own != now.end())
      busier = std::max(busier, median(own->second) / us);
  }

  Candidate c = everywhere(Symptom::delay, Cause::added_delay);
  size_t compared = 0;
  for (const drift::Baseline::RoundTrip& before : baseline.round_trips) {
    const auto& [links, size, software, us] = before;
    const auto same = now.find({links, size, software});
    if (links == 0 || same == now.end() || same->second.size() < kParams.confidence.min_flows)
      continue;
    ++compared;
    const NoiseProfile& noise = noise_of(software);
    const double ratio = noise.baseline_ratio * (noise.includes_host_time ? busier : 1);
    if (quantile(same->second, 0.25) <= std::max(ratio * us, us + noise.baseline_margin_us))
      continue;
    const double typical_us = median(same->second);
    c.finding.added_delay_us = std::max(c.finding.added_delay_us.value_or(0), typical_us - us);
    c.facts.emplace_back(fact::SlowerThanBaseline{before, typical_us, same->second.size()});
  }
  if (compared == 0) {
    notes.emplace_back(
        "No round trips could be compared with the baseline's, which needs paths of the same "
        "length, the same packet sizes and the same kind of clock.");
  } else if (c.facts.empty()) {
    notes.emplace_back("Round trips are no slower than in the baseline, fabric-wide.");
  }
  return c;
}

Candidate compare_bandwidth(const DriftLog& log, double gbps) {
  using Reference = fact::Throughput::Reference;
  Candidate c = everywhere(Symptom::bandwidth, Cause::reduced_rate);
  const size_t transfers = log.transfers().size();
  const double expected = log.transfers().back().expected_gbps.value_or(0);
  const double before = log.baseline() ? log.baseline()->gbps.value_or(0) : 0;
  if (!drift::meets(gbps, expected))
    c.facts.emplace_back(fact::Throughput{"", transfers, gbps, Reference::expectation, expected});
  if (gbps < kParams.jobs.baseline_rate_ratio * before)
    c.facts.emplace_back(fact::Throughput{"", transfers, gbps, Reference::baseline, before});
  return c;
}

}  // namespace

std::vector<Record> baseline_of(const Evidence& evidence, const Topology& declared) {
  const Placement placement(evidence, declared);
  const Timeline timeline = evidence.timeline();
  Window whole(evidence, timeline, placement.table(), timeline.span.end);
  const DriftLog& log = evidence.logs().drift;
  drift::Baseline baseline{.gbps = usual_gbps(log)};
  for (const auto& [kind, times] : round_trips(whole.widen(timeline.span.begin), {})) {
    const auto& [links, size, software] = kind;
    if (baseline.round_trips.size() < drift::Baseline::kMaxRoundTrips)
      baseline.round_trips.push_back({links, size, software, median(times)});
  }
  if (baseline.round_trips.empty() && !baseline.gbps) return {};

  std::vector<Record> records{drift::record_of(std::move(baseline))};
  for (const DriftLog::Nic& nic : log.nics()) {
    drift::Settings settings = nic.settings;
    settings.of_baseline = true;
    if (!settings.values.empty()) records.push_back(drift::record_of(std::move(settings)));
  }
  return records;
}

Candidates whole_fabric(const Evidence& evidence, const Window& whole,
                        std::span<const Finding> findings, Notes& notes) {
  const DriftLog& log = evidence.logs().drift;
  Candidates found;
  if (const std::optional<drift::Baseline>& baseline = log.baseline())
    found.push_back(compare_delay(*baseline, whole, findings, notes));
  if (const std::optional<double> gbps = usual_gbps(log))
    found.push_back(compare_bandwidth(log, *gbps));
  std::erase_if(found, [](const Candidate& c) { return c.facts.empty(); });
  return found;
}

}  // namespace graylink::sources
