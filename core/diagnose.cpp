#include "core/diagnose.hpp"

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/evidence/placement.hpp"
#include "core/findings/drift/review.hpp"
#include "core/findings/localizer.hpp"
#include "core/inference/path_check.hpp"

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

// A recording on its fabric, with the cables fitted.
class Diagnosis {
 public:
  Diagnosis(const Evidence& evidence, const Topology& declared, Traces traces)
      : evidence_(evidence),
        placement_(evidence, declared, traces),
        timeline_(evidence.timeline()),
        whole_(part(0, 1)),
        inquiry_(evidence, placement_.table(),
                 has_history() ? inference::Cables::kLongestWithHistoryUs
                               : inference::Cables::kLongestUs) {
    inquiry_.prepare();
    inquiry_.learn_cables(whole_);
  }

  bool is_misled() {
    return traces_mislead(evidence_, placement_.table(), inquiry_.cables().by_flow());
  }

  Verdict verdict() {
    const std::vector<Case> cases = examine();
    std::vector<Finding> findings;
    std::vector<Finding> doubts;
    for (const Case& c : cases) {
      const bool may_be_luck = has_history() && c.agreeing == 1 && c.gain < kLeastGainInOnePart;
      Finding& finding = (c.convicts() && !may_be_luck ? findings : doubts).emplace_back(c.finding);
      say_when(finding, timeline_);
    }
    Verdict verdict = inquiry_.verdict(std::move(findings), std::move(doubts));
    evidence_.logs().circuits.judge(verdict);
    drift::compare_whole(evidence_, whole_, verdict);
    drift::explain(evidence_, timeline_, verdict);
    add_readings(inquiry_.readings(cases), verdict);
    return verdict;
  }

 private:
  Tick length() const { return timeline_.span.length(); }
  bool has_history() const { return length() >= 2 * kShortestPart; }

  Window part(int index, int parts) const {
    const auto edge = [&](int i) {
      return timeline_.span.begin + static_cast<Tick>(int64_t{length()} * i / parts);
    };
    Window window(evidence_, timeline_, placement_.table(), edge(index + 1));
    window.widen(edge(index));
    return window;
  }

  std::vector<Case> examine() {
    inquiry_.examine_whole(whole_, false);
    Localizer::Slot slot = 0;
    inquiry_.examine_load(slot++, whole_);
    int parts = 1;
    while (parts < kMostParts && length() >= 2 * parts * kShortestPart) parts *= 2;
    for (int index = 0; has_history() && index < 2; ++index)
      inquiry_.examine(slot++, part(index, 2));
    for (int index = 0; parts > 2 && index < parts; ++index)
      inquiry_.examine(slot++, part(index, parts));
    if (has_history()) inquiry_.examine_load(slot++, part(1, 2));
    return inquiry_.conclude(part(parts - 1, parts), evidence_.absences());
  }

  void add_readings(const Readings& readings, Verdict& verdict) const {
    const FlowTable& table = placement_.table();
    verdict.flow_readings = readings.by_flow(whole_);
    const auto affordable =
        static_cast<int>(kMostFlowPeriods / (table.flows.size() + table.fabric->link_count() + 1));
    const int periods =
        std::clamp(std::min(length() / kTicksPerSecond, affordable), 1, kMostPeriods);
    for (int index = 0; index < periods; ++index)
      verdict.periods.push_back(readings.by_link(part(index, periods)));
  }

  const Evidence& evidence_;
  Placement placement_;
  Timeline timeline_;
  Window whole_;
  Localizer inquiry_;
};

}  // namespace

Verdict diagnose(const Evidence& evidence, const Topology& declared) {
  if (Diagnosis traced(evidence, declared, Traces::hold); !traced.is_misled())
    return traced.verdict();
  return Diagnosis(evidence, declared, Traces::mislead).verdict();
}

}  // namespace graylink
