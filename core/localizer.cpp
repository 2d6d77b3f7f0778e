#include "core/localizer.hpp"

#include <algorithm>
#include <utility>

#include "core/evidence/logs.hpp"
#include "core/evidence/parallel.hpp"
#include "core/evidence/waits.hpp"
#include "core/findings/capacities.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/inference/path_check.hpp"
#include "core/report/drain.hpp"
#include "core/report/groups.hpp"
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
constexpr double kLateEffort = 0.25;
constexpr Tick kSlowestPoll = 60 * kTicksPerSecond;  // of a switch's counters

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
  troubles_.clear();
  sources::add_physical(*ports_, counters_);
  sources::add_driver_events(evidence_, *ports_, counters_, notes_);
  sources::add_host_events(evidence_, *ports_, counters_);
  sources::add_rates(*ports_, counters_);
  sources::add_congestion(*ports_, counters_);
  sources::add_small_mtus(evidence_.logs().drift, *table_.fabric, counters_);
  drift::note_settings(evidence_.logs().drift, *table_.fabric, notes_);
  sources::add_bottlenecks(evidence_, *ports_, counters_, notes_);
  sources::note_distant_damage(*ports_, counters_, notes_, troubles_);
  sources::add_transport(*ports_, counters_, notes_, troubles_);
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

std::vector<Candidate> Localizer::measure_cables(size_t number, const Window& window) {
  Capacities capacities(window, *incidence_, *ports_, cables_);
  std::vector<Candidate> slow = sources::slow_cables(capacities, *incidence_, *ports_);
  if (number == SearchId::kWhole) {
    least_rate_loss_ = capacities.least_loss();
    sending_us_ = capacities.gaps().typical_us();
    if (sending_us_ < capacities.gaps().floor_us()) sending_us_.reset();
    capacities.teach(cables_);
  }
  return slow;
}

std::pair<LossAnalysis, DelayAnalysis> Localizer::search(size_t number, const Window& window,
                                                         bool with_rates) {
  auto slow_cables = in_parallel(table_, [&] {
    return with_rates ? measure_cables(number, window) : std::vector<Candidate>();
  });
  auto loss = in_parallel(table_, [&] {
    LossAnalysis analysis(LossModel(window, LossModel::Events::lost), *incidence_, loss_hints_);
    std::vector<Candidate> found = sources::loss(window, *incidence_, analysis);
    return std::pair(std::move(analysis), std::move(found));
  });
  DelayAnalysis delay(DelayModel(window, DelayModel::Measure::low, cables_.by_flow()), *incidence_,
                      delay_hints_);
  found_[{number, SearchId::Model::delay}] = {sources::delay(window, *incidence_, delay),
                                              delay.found.is_cut_short, delay.found.work};
  auto [analysis, found] = loss.get();
  found_[{number, SearchId::Model::capacity}] = {slow_cables.get()};
  found_[{number, SearchId::Model::loss}] = {std::move(found), analysis.found.is_cut_short,
                                             analysis.found.work};
  return {std::move(analysis), std::move(delay)};
}

void Localizer::examine(size_t number, const Window& window, bool with_rates) {
  search(number, window, with_rates);
}

void Localizer::examine_rates(size_t number, const Window& window) {
  found_[{number, SearchId::Model::capacity}] = {measure_cables(number, window)};
}

std::optional<TimeSpan> Localizer::span_of_plainest_delay(const Timeline& timeline) const {
  const Candidate* plainest = nullptr;
  for (const auto& [search, found] : found_) {
    for (const Candidate& c : found.candidates) {
      if (c.finding.symptom == Symptom::delay && c.is_link() && c.is_significant() &&
          (plainest == nullptr || c.log_odds > plainest->log_odds))
        plainest = &c;
    }
  }
  if (plainest == nullptr || (!plainest->finding.began && !plainest->finding.ended))
    return std::nullopt;
  return span_of(plainest->finding, timeline);
}

void Localizer::examine_load(size_t number, const Window& window) {
  auto queues = in_parallel(table_, [&] {
    const DelayAnalysis waiting(DelayModel(window, DelayModel::Measure::waiting), *incidence_,
                                delay_hints_);
    return Found{sources::queues(window, *incidence_, waiting), waiting.found.is_cut_short,
                 waiting.found.work};
  });
  found_[{number, SearchId::Model::hosts}] = {sources::slow_hosts(window)};
  if (table_.router->groups().size() > table_.fabric->link_count()) {
    const LossAnalysis late(LossModel(window, LossModel::Events::late), *incidence_, delay_hints_,
                            kLateEffort);
    std::vector<Candidate> found = sources::sprayed_delay(window, *incidence_, late);
    // A job's queues make packets late all over the fabric, and are no reason to search on.
    const bool are_queues =
        2 * std::ranges::count_if(found, &Candidate::is_queue) > std::ssize(found);
    found_[{number, SearchId::Model::late}] = {
        std::move(found), late.found.is_cut_short && !are_queues, late.found.work};
  }
  found_[{number, SearchId::Model::queues}] = queues.get();
}

void Localizer::examine_whole(const Window& whole, bool refits_cables) {
  const auto found = search(SearchId::kWhole, whole, true);
  auto refit = in_parallel(table_, [&] {
    return refits_cables && !is_all_queued(whole) &&
           cables_.learn(*incidence_, found.second, 1, FaultyFlows::are_left_out);
  });
  doubts_paths_ = may_be_misled(*incidence_, found.first.model, found.first.found) ||
                  may_be_misled(*incidence_, found.second.model, found.second.found);
  timeouts_.clear();
  found_[{SearchId::kWhole, SearchId::Model::timeouts}] = {sources::timeouts(whole, timeouts_)};
  coverage_ = Coverage(whole, *incidence_, *ports_, found.first, found.second);
  refit.get();
  coverage_.note_long_cables(cables_);
}

std::vector<Candidate> Localizer::conclude(const Window& latest,
                                           std::span<const AbsenceRecord> absences,
                                           std::span<const Finding> unmeasured,
                                           const passes::Observer& observer) {
  std::vector<Candidate> candidates;
  Context context{*ports_,   *incidence_, cables_, latest,
                  counters_, 0,           notes_,  static_cast<double>(searches())};
  for (const auto& [search, found] : found_) {
    if (search.window != SearchId::kWhole && search.model == SearchId::Model::loss)
      ++context.short_windows;
    for (const Candidate& c : found.candidates) candidates.emplace_back(c).search = search;
  }
  passes::run_all(candidates, context, observer);
  troubles_.insert(troubles_.end(), timeouts_.begin(), timeouts_.end());
  if (is_cut_short()) {
    troubles_.emplace_back("the search ran out of its budget before it had explained every flow");
    notes_.emplace_back(
        "The search ran out of its budget, so there may be more faults. Links whose flows it left "
        "unexplained are unobserved.");
  }

  std::ranges::move(sources::missing_hosts(latest, absences), std::back_inserter(candidates));
  sources::add_stragglers(evidence_, table_, candidates);
  std::ranges::stable_sort(candidates, std::greater(), [](const Candidate& c) {
    return std::tuple(c.is_significant(), c.family() != Family::missing,
                      c.finding.cause != Cause::congestion, c.finding.confidence);
  });
  has_clear_circuit_ = sources::add_circuits(evidence_, candidates, notes_);
  for (Candidate& c : candidates) describe(c);
  advise_drains(*table_.fabric, *table_.router, candidates, unmeasured);
  jobs::add_jobs(evidence_, table_, candidates, notes_);
  return candidates;
}

size_t Localizer::work() const {
  size_t work = 0;
  for (const auto& [search, found] : found_) work += found.work;
  return work;
}

bool Localizer::is_cut_short() const {
  return std::ranges::any_of(found_, [](const auto& it) { return it.second.is_cut_short; });
}

void Localizer::add_trouble(std::string trouble) {
  if (!trouble.empty()) troubles_.push_back(std::move(trouble));
}

bool Localizer::has_news(uint32_t flow, Tick since) const {
  return std::ranges::any_of(table_.flows[flow].source, [&](uint32_t id) {
    return id != kNone && evidence_.flows()[id].last_arrival > since;
  });
}

bool Localizer::has_measured(LinkId link, bool by_flows, Tick since) const {
  const auto is_working = [&](const PortView* port) {
    return port != nullptr && port->raw->last_arrival + kSlowestPoll >= since &&
           port->state().up != false &&
           (!port->recent.has(Count::rx_packets) || port->recent[Count::rx_packets] > 0);
  };
  if (!by_flows && (is_working(ports_->at_head(link)) || is_working(ports_->at_tail(link))))
    return true;
  const auto is_fresh = [&](inference::Incidence::Passage it) { return has_news(it.flow, since); };
  std::vector<inference::Incidence::Opening> openings;
  incidence_->find_openings(link, openings);
  return coverage_.is_observed_by_flows(link) && std::ranges::any_of(openings, [&](const auto& it) {
           return std::ranges::any_of(incidence_->passages(it.gate), is_fresh);
         });
}

bool Localizer::has_measured(const Finding& finding, bool by_flows, Tick since) const {
  const auto is_link_measured = [&](LinkId link) { return has_measured(link, by_flows, since); };
  const auto is_node_measured = [&](NodeId node) {
    const PortView* port = by_flows ? nullptr : ports_->of_nic(node);
    return (port != nullptr && port->raw->last_arrival + kSlowestPoll >= since) ||
           std::ranges::any_of(table_.fabric->links_from(node), is_link_measured);
  };
  const auto is_measured = [&](const Suspect& suspect) {
    if (suspect.kind == Suspect::Kind::link) return is_link_measured(suspect.id);
    if (suspect.kind != Suspect::Kind::host) return is_node_measured(suspect.id);
    const auto host = std::ranges::find(table_.hosts, suspect.name, &Host::name);
    return host != table_.hosts.end() && std::ranges::any_of(host->nics, is_node_measured);
  };
  // These end with what raised them: the host reports again, or the job or the load is over.
  if (finding.symptom == Symptom::absent || finding.symptom == Symptom::straggler ||
      finding.suspect.id == Suspect::kOffFabric)
    return true;
  return is_measured(finding.suspect) && std::ranges::all_of(finding.alternatives, is_measured);
}

bool Localizer::is_bypassed(LinkId link, Tick idle_since, Tick others_since) const {
  const Router& router = *table_.router;
  const auto is_in_use = [&](LinkId other) {
    return router.joins_switches(other) && has_measured(other, true, others_since);
  };
  return router.joins_switches(link) && !has_measured(link, true, idle_since) &&
         std::ranges::any_of(table_.fabric->links_from(router.tail(link)), is_in_use);
}

Verdict Localizer::verdict(std::vector<Finding> findings, std::vector<Finding> doubts,
                           std::span<const Finding> unmeasured) const {
  Verdict verdict =
      coverage_.verdict(std::move(findings), std::move(doubts), unmeasured, troubles_);
  verdict.least_rate_loss = least_rate_loss_;
  verdict.sending_us = sending_us_;
  verdict.notes.insert(verdict.notes.begin(), notes_.begin(), notes_.end());
  group_findings(*table_.router, verdict);
  // A good circuit says nothing of a fabric that has gone unobserved.
  if (has_clear_circuit_ && verdict.status == Status::unknown && table_.fabric->link_count() == 0) {
    verdict.status = Status::healthy;
    verdict.reason.clear();
  }
  return verdict;
}

}  // namespace graylink
