#include "core/localizer.hpp"

#include <algorithm>
#include <utility>

#include "core/evidence/logs.hpp"
#include "core/evidence/parallel.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/report/jobs.hpp"
#include "core/report/sentences.hpp"
#include "core/report/settings.hpp"

namespace graylink {
namespace {

using inference::DelayAnalysis;
using inference::DelayModel;
using inference::LossAnalysis;
using inference::LossModel;
using FaultyFlows = inference::CableFit::FaultyFlows;

constexpr int kFirstSweeps = 6;
constexpr int kLearningRounds = 2;

}  // namespace

Localizer::Localizer(const Evidence& evidence, const FlowTable& table, float longest_cable_us)
    : evidence_(evidence), table_(table), cables_(table, longest_cable_us) {}

void Localizer::prepare() {
  if (std::exchange(revision_, table_.revision) != table_.revision || !incidence_) {
    incidence_ = std::make_unique<inference::Incidence>(table_);
  }
  notes_ = evidence_.notes();
  notes_.insert(notes_.end(), table_.notes.begin(), table_.notes.end());

  ports_ = std::make_unique<Ports>(evidence_, table_);
  counters_.clear();
  sources::add_physical(*ports_, counters_);
  sources::add_driver_events(evidence_, *ports_, counters_, notes_);
  sources::add_rates(*ports_, counters_);
  sources::add_congestion(*ports_, counters_);
  sources::add_small_mtus(evidence_.logs().drift, *table_.fabric, counters_);
  drift::note_settings(evidence_.logs().drift, *table_.fabric, notes_);
  sources::add_bottlenecks(evidence_, *ports_, counters_, notes_);
  sources::note_distant_damage(*ports_, counters_, notes_);
  sources::add_transport(*ports_, counters_, notes_);
  loss_hints_ = passes::hints_from(counters_, Family::lossy, *incidence_);
  delay_hints_ = passes::hints_from(counters_, Family::slow, *incidence_);
}

void Localizer::learn_cables(const Window& whole) {
  for (int round = 0; round < kLearningRounds; ++round) {
    DelayModel model(whole, DelayModel::Measure::low, cables_.by_flow());
    model.start(DelayModel::Start::best_are_healthy);
    if (!inference::Cables::matter_beside(model.floor())) return;
    if (!cables_.learn(*incidence_, DelayAnalysis(std::move(model), *incidence_, delay_hints_),
                       kFirstSweeps, FaultyFlows::count))
      return;
  }
}

std::pair<LossAnalysis, DelayAnalysis> Localizer::search(size_t number, const Window& window) {
  auto loss = in_parallel(table_, [&] {
    LossAnalysis analysis(LossModel(window, LossModel::Events::lost), *incidence_, loss_hints_);
    std::vector<Candidate> found = sources::loss(window, *incidence_, analysis);
    return std::pair(std::move(analysis), std::move(found));
  });
  DelayAnalysis delay(DelayModel(window, DelayModel::Measure::low, cables_.by_flow()), *incidence_,
                      delay_hints_);
  found_[{number, SearchId::Model::delay}] = sources::delay(window, *incidence_, delay);
  auto [analysis, found] = loss.get();
  found_[{number, SearchId::Model::loss}] = std::move(found);
  return {std::move(analysis), std::move(delay)};
}

void Localizer::examine(size_t number, const Window& window) {
  search(number, window);
}

void Localizer::examine_load(size_t number, const Window& window) {
  auto queues = in_parallel(table_, [&] {
    return sources::queues(
        window, *incidence_,
        DelayAnalysis(DelayModel(window, DelayModel::Measure::waiting), *incidence_, delay_hints_));
  });
  found_[{number, SearchId::Model::hosts}] = sources::slow_hosts(window);
  if (table_.router->groups().size() > table_.fabric->link_count()) {
    found_[{number, SearchId::Model::late}] = sources::sprayed_delay(
        window, *incidence_,
        LossAnalysis(LossModel(window, LossModel::Events::late), *incidence_, delay_hints_));
  }
  found_[{number, SearchId::Model::queues}] = queues.get();
}

void Localizer::examine_whole(const Window& whole, bool refits_cables) {
  const auto found = search(SearchId::kWhole, whole);
  auto refit = in_parallel(table_, [&] {
    return refits_cables && cables_.learn(*incidence_, found.second, 1, FaultyFlows::are_left_out);
  });
  coverage_ = Coverage(evidence_, whole, *ports_, found.first, found.second);
  refit.get();
  coverage_.note_long_cables(cables_);
}

std::vector<Candidate> Localizer::conclude(const Window& latest,
                                           std::span<const AbsenceRecord> absences,
                                           const passes::Observer& observer) {
  std::vector<Candidate> candidates;
  Context context{*ports_, *incidence_, cables_, latest, counters_, 0, notes_};
  for (const auto& [search, found] : found_) {
    if (search.window != SearchId::kWhole && search.model == SearchId::Model::loss)
      ++context.short_windows;
    for (const Candidate& c : found) candidates.emplace_back(c).search = search;
  }
  passes::run_all(candidates, context, observer);

  std::ranges::move(sources::missing_hosts(latest, absences), std::back_inserter(candidates));
  sources::add_stragglers(evidence_, table_, candidates);
  std::ranges::stable_sort(candidates, std::greater(), [](const Candidate& c) {
    return std::tuple(c.is_significant(), c.family() != Family::missing,
                      c.finding.cause != Cause::congestion, c.finding.confidence);
  });
  has_clear_circuit_ = sources::add_circuits(evidence_, candidates, notes_);
  for (Candidate& c : candidates) describe(c, *table_.fabric);
  jobs::add_jobs(evidence_, table_, candidates, notes_);
  return candidates;
}

Verdict Localizer::verdict(std::vector<Finding> findings, std::vector<Finding> doubts) const {
  Verdict verdict = coverage_.verdict(std::move(findings), std::move(doubts));
  verdict.notes.insert(verdict.notes.begin(), notes_.begin(), notes_.end());
  // A good circuit says nothing of a fabric that has gone unobserved.
  if (has_clear_circuit_ && verdict.status == Status::unknown && table_.fabric->link_count() == 0)
    verdict.status = Status::healthy;
  return verdict;
}

}  // namespace graylink
