#include "core/diagnose.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/evidence/placement.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/inference/path_check.hpp"
#include "core/localizer.hpp"
#include "core/report/pass_log.hpp"
#include "core/report/sentences.hpp"
#include "core/report/settings.hpp"
#include "core/report/trouble.hpp"

namespace graylink {
namespace {

// A recording is examined whole, and in halves, and in up to eight parts of at least this length.
constexpr Tick kShortestPart = 2 * kTicksPerSecond;
constexpr int kMaxParts = 8;
// Where the parts are longer than this, a fault may fall between them, and episodes are examined
// too.
constexpr Tick kLongestPart = 5 * kTicksPerSecond;
// In likelihoods. Where faults are so many that the parts use it up, episodes take their place.
constexpr size_t kBudget = 4'000'000;
constexpr size_t kBudgetPerFlow = 100;
// A flow that is not traced may meet many suspects, so even a few faults take far more.
constexpr size_t kBudgetPerUntracedFlow = 10'000;
constexpr size_t kMaxUntracedBudget = 40'000'000;
constexpr int kMaxPeriods = 32;
constexpr size_t kMaxFlowPeriods = 2'000'000;

size_t budget_for(const FlowTable& table) {
  const auto is_wide = [&](GroupId group) { return !table.router->groups().is_link(group); };
  const size_t untraced = std::ranges::count_if(table.flows, [&](const Flow& flow) {
    return std::ranges::any_of(flow.forward, is_wide) || std::ranges::any_of(flow.back, is_wide);
  });
  return kBudget + kBudgetPerFlow * table.flows.size() +
         std::min(kBudgetPerUntracedFlow * untraced, kMaxUntracedBudget);
}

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
        localizer_(evidence, placement_.table(),
                   has_history() ? kParams.cables.max_with_history_us : kParams.cables.max_us) {
    localizer_.prepare();
    localizer_.learn_cables(whole_);
    localizer_.examine_whole(whole_, false);
  }

  bool is_misled() {
    return traces_mislead(evidence_, placement_.table(), localizer_.cables().by_flow(),
                          localizer_.doubts_paths());
  }

  Verdict verdict(const passes::Observer& observer) {
    const std::vector<Candidate> candidates = examine(observer);
    std::vector<Finding> findings;
    std::vector<Finding> doubts;
    for (const Candidate& c : candidates) {
      // Of several windows, one may show a fault by chance.
      const bool may_be_chance = has_history() && c.may_be_chance(searches());
      say_when((c.is_significant() && !may_be_chance ? findings : doubts).emplace_back(c.finding),
               timeline_);
    }
    std::vector<std::string> notes;
    for (Candidate& c : sources::whole_fabric(evidence_, whole_, findings, notes)) {
      describe(c);
      findings.push_back(std::move(c.finding));
    }
    Verdict verdict = localizer_.verdict(std::move(findings), std::move(doubts));
    std::ranges::move(notes, std::back_inserter(verdict.notes));
    drift::add_changes(evidence_, timeline_, verdict);
    add_readings(localizer_.readings(candidates), verdict);
    return verdict;
  }

 private:
  Tick length() const { return timeline_.span.length(); }
  bool has_history() const { return length() >= 2 * kShortestPart; }

  bool is_long() const { return length() > kMaxParts * kLongestPart; }

  // An episode is chosen from every stretch of the recording, as if each had been searched.
  double searches() const {
    return static_cast<double>(localizer_.searches()) + (is_long() ? length() / kLongestPart : 0);
  }

  Window part(int index, int parts) const {
    const auto edge = [&](int i) {
      return timeline_.span.begin + static_cast<Tick>(int64_t{length()} * i / parts);
    };
    Window window(evidence_, timeline_, placement_.table(), edge(index + 1));
    window.widen(edge(index));
    return window;
  }

  std::vector<Candidate> examine(const passes::Observer& observer) {
    size_t number = 0;
    localizer_.examine_load(number++, whole_);
    int parts = 1;
    while (parts < kMaxParts && length() >= 2 * parts * kShortestPart) parts *= 2;
    const size_t budget = budget_for(placement_.table());
    const auto can_afford = [&] { return localizer_.work() < budget; };
    for (int index = 0; has_history() && index < 2 && can_afford(); ++index)
      localizer_.examine(number++, part(index, 2));
    for (int index = 0; parts > 2 && index < parts && can_afford(); ++index)
      localizer_.examine(number++, part(index, parts));
    if (has_history() && can_afford()) localizer_.examine_load(number++, part(1, 2));

    // A queue is often the first sign of a lost rate, which takes every train since, and none
    // before.
    if (const auto span = localizer_.span_of_plainest_delay(timeline_)) {
      localizer_.examine_rates(
          number++, Window(evidence_, timeline_, placement_.table(), span->end).widen(span->begin));
    }

    const std::vector<inference::Episode> episodes = inference::find_episodes(whole_);
    const bool may_have_missed = is_long() || !can_afford();
    const size_t episode_budget = localizer_.work() + budget;
    for (size_t i = 0; may_have_missed && i < episodes.size() && localizer_.work() < episode_budget;
         ++i) {
      const TimeSpan span = episodes[i].inner_span();
      localizer_.examine(
          number++,
          Window(evidence_, timeline_, placement_.table(), span.end).widen_pro_rata(span.begin));
    }
    localizer_.add_trouble(slow_episode(episodes, whole_));
    return localizer_.conclude(part(parts - 1, parts), evidence_.absences(), {}, observer);
  }

  void add_readings(const Readings& readings, Verdict& verdict) const {
    const FlowTable& table = placement_.table();
    verdict.flow_readings = readings.by_flow(whole_);
    const auto affordable =
        static_cast<int>(kMaxFlowPeriods / (table.flows.size() + table.fabric->link_count() + 1));
    const int periods =
        std::clamp(std::min(length() / kTicksPerSecond, affordable), 1, kMaxPeriods);
    for (int index = 0; index < periods; ++index)
      verdict.periods.push_back(readings.by_link(part(index, periods)));
  }

  const Evidence& evidence_;
  Placement placement_;
  Timeline timeline_;
  Window whole_;
  Localizer localizer_;
};

}  // namespace

Verdict diagnose(const Evidence& evidence, const Topology& declared,
                 std::vector<std::string>* explanation) {
  passes::Observer observer;
  if (explanation != nullptr) observer = std::bind_front(&PassLog::after, PassLog(*explanation));
  if (Diagnosis traced(evidence, declared, Traces::hold); !traced.is_misled())
    return traced.verdict(observer);
  if (explanation != nullptr)
    explanation->emplace_back("path-check: the faults fit better without the traced paths");
  return Diagnosis(evidence, declared, Traces::mislead).verdict(observer);
}

}  // namespace graylink
