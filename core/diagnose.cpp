#include "core/diagnose.hpp"

#include <stdexcept>

#include <fmt/core.h>

#include "core/drift/review.hpp"
#include "core/judge/inquiry.hpp"
#include "core/logs.hpp"
#include "core/placement.hpp"
#include "core/topology/trace_audit.hpp"

namespace graylink {
namespace {

// A recording is examined whole, and in halves, and in up to eight parts of at least this length.
constexpr Tick kShortestPart = 2 * kTicksPerSecond;
constexpr int kMostParts = 8;
constexpr int kMostPeriods = 32;
constexpr size_t kMostFlowPeriods = 2'000'000;

// A fault that shows in only one part had many chances to appear by luck.
constexpr double kLeastGainInOnePart = 4;

void say_when(Finding& finding, const Timeline& timeline) {
  const double start = timeline.seconds_at(timeline.span.begin);
  if (finding.began && finding.ended) {
    finding.evidence.push_back(fmt::format("it lasted from {:.0f} s to {:.0f} s into the recording",
                                           *finding.began - start, *finding.ended - start));
  } else if (finding.began || finding.ended) {
    finding.evidence.push_back(
        fmt::format("it {} {:.0f} s into the recording", finding.began ? "began" : "ended",
                    finding.began.value_or(finding.ended.value_or(0)) - start));
  }
}

// Nothing if it goes by traces, and they turn out to mislead.
std::optional<Verdict> verdict_by(Traces traces, const Evidence& evidence,
                                  const Topology& declared) {
  const Placement placement(evidence, declared, traces);
  const FlowTable& table = placement.table();
  const Timeline timeline = evidence.timeline();
  const TimeSpan span = timeline.span;
  const auto part = [&](int index, int parts) {
    const auto edge = [&](int i) {
      return span.begin + static_cast<Tick>(int64_t{span.length()} * i / parts);
    };
    Window window(evidence, timeline, table, edge(index + 1));
    window.widen(edge(index));
    return window;
  };

  const bool has_history = span.length() >= 2 * kShortestPart;
  Inquiry inquiry(
      evidence, table,
      has_history ? inference::Cables::kLongestWithHistoryUs : inference::Cables::kLongestUs);
  inquiry.prepare();
  const Window whole = part(0, 1);
  inquiry.learn_cables(whole);
  if (traces == Traces::hold && traces_mislead(evidence, table, inquiry.cables().by_flow()))
    return std::nullopt;
  inquiry.examine_whole(whole, false);
  Inquiry::Slot slot = 0;
  inquiry.examine_load(slot++, whole);
  int parts = 1;
  while (parts < kMostParts && span.length() >= 2 * parts * kShortestPart) parts *= 2;
  for (int index = 0; has_history && index < 2; ++index) inquiry.examine(slot++, part(index, 2));
  for (int index = 0; parts > 2 && index < parts; ++index)
    inquiry.examine(slot++, part(index, parts));
  if (has_history) inquiry.examine_load(slot++, part(1, 2));
  const std::vector<Case> cases = inquiry.conclude(part(parts - 1, parts), evidence.absences());

  std::vector<Finding> findings;
  std::vector<Finding> doubts;
  for (const Case& c : cases) {
    const bool may_be_luck = has_history && c.agreeing == 1 && c.gain < kLeastGainInOnePart;
    Finding& finding = (c.convicts() && !may_be_luck ? findings : doubts).emplace_back(c.finding);
    say_when(finding, timeline);
  }
  Verdict verdict = inquiry.verdict(std::move(findings), std::move(doubts));
  evidence.logs().circuits.judge(verdict);
  drift::compare_whole(evidence, whole, verdict);
  drift::explain(evidence, timeline, verdict);

  const Readings readings = inquiry.readings(cases);
  verdict.flow_readings = readings.by_flow(whole);
  const auto affordable =
      static_cast<int>(kMostFlowPeriods / (table.flows.size() + table.fabric->link_count() + 1));
  const int periods =
      std::clamp(std::min(span.length() / kTicksPerSecond, affordable), 1, kMostPeriods);
  for (int index = 0; index < periods; ++index)
    verdict.periods.push_back(readings.by_link(part(index, periods)));
  return verdict;
}

}  // namespace

Verdict diagnose(const Evidence& evidence, const Topology& declared) {
  std::optional<Verdict> verdict = verdict_by(Traces::hold, evidence, declared);
  if (!verdict) verdict = verdict_by(Traces::mislead, evidence, declared);
  if (!verdict) throw std::logic_error("traces were audited after they had been set aside");
  return *std::move(verdict);
}

}  // namespace graylink
