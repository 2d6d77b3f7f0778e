#include "core/inference/path_check.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "core/evidence/excerpt.hpp"
#include "core/evidence/logs.hpp"
#include "core/evidence/parallel.hpp"
#include "core/evidence/parameters.hpp"
#include "core/evidence/waits.hpp"
#include "core/inference/analysis.hpp"
#include "core/util/statistics.hpp"

namespace graylink {
namespace {

using namespace inference;

constexpr double kProbable = 0.5;
constexpr size_t kMaxComparedFlows =
    2000;  // a search without paths takes far longer than one with them
// More are cables whose lengths are not learned yet; a search for them without paths takes minutes.
constexpr size_t kMaxDelays = 16;

constexpr size_t kManyScattered = 8;

constexpr Tick kMinPause = 2 * kTicksPerSecond;
constexpr size_t kFlowsCheckedPerTick = 1000;  // which keeps it to a few percent of a core
constexpr Tick kMaxBackoff = 16;

enum class Measure { loss, delay };

// How well one way of placing the flows accounts for one measure.
struct ModelFit {
  double score = 0;
  size_t faults = 0;
  size_t of_nodes = 0;   // faults that are a whole switch's, or that spare some flows
  size_t scattered = 0;  // faults of switches, and of links most of whose fellows are healthy
  size_t odd_flows = 0;  // that are worse than the faults account for
  bool has_whole_tier = false;
  bool rests_on_paths = false;
  std::vector<uint32_t> affected;  // the flows that meet a fault or are odd

  // One plain fault on a link, with nothing over, needs no second opinion.
  // Nor do many that are scattered: spraying would show on all the links that share a hop.
  // Where every switch of a tier is faulty, each path is as bad as the next, and tells nothing.
  bool is_poor() const {
    if ((has_whole_tier || scattered > std::max(kManyScattered, faults / 2)) &&
        4 * odd_flows < affected.size())
      return false;
    return faults > 1 || of_nodes > 0 || odd_flows >= kParams.confidence.min_flows;
  }
};

// Whether it takes a flow's path, and not just its ends, to tell if the flow meets this suspect.
bool is_met_by_choice(const Incidence& incidence, SuspectId suspect) {
  const FlowTable& table = incidence.table();
  const SuspectKind kind = incidence.kind_of(suspect);
  if (kind == SuspectKind::link) return table.router->joins_switches(suspect);
  return kind == SuspectKind::network_switch &&
         std::ranges::all_of(table.fabric->links_from(incidence.index_of(suspect)),
                             [&](LinkId link) { return table.router->joins_switches(link); });
}

// The log posterior of no faults. A search scores its faults against that, but two searches differ
// in it: a few stale traces raise what is normal, and every true fault then gains less.
double baseline_of(const Model& model, const std::vector<bool>& is_weighed) {
  double sum = model.log_prior();
  for (size_t id = 0; id < model.trials().size(); ++id) {
    const uint32_t flow = model.trials()[id].flow;
    if (flow < is_weighed.size() && is_weighed[flow]) sum += model.log_likelihood(id, {});
  }
  return sum - static_cast<double>(model.trials().size()) * std::log1p(model.outlier_share());
}

// Links that leave one switch for one tier are fellows, and so are those that enter one from a
// tier.
size_t count_scattered(const FlowTable& table, const std::set<LinkId>& faulty) {
  const Router& router = *table.router;
  const auto is_lone = [&](LinkId link, LinkId flip) {
    int balance = 0;
    for (const LinkId other : table.fabric->links_from(router.tail(link ^ flip))) {
      if (router.tier(router.head(other)) == router.tier(router.head(link ^ flip)))
        balance += faulty.contains(other ^ flip) ? 1 : -1;
    }
    return balance <= 0;
  };
  return std::ranges::count_if(faulty,
                               [&](LinkId link) { return is_lone(link, 0) && is_lone(link, 1); });
}

// All but its score.
ModelFit fit_of(const Incidence& incidence, const Model& model, const Explanation& found) {
  ModelFit fit;
  std::set<LinkId> links;
  for (const FaultEstimate& estimate : found.estimates) {
    if (estimate.confidence < kProbable) continue;
    const Fault& fault = estimate.fault;
    fit.rests_on_paths = fit.rests_on_paths || is_met_by_choice(incidence, fault.suspect);
    fit.has_whole_tier = fit.has_whole_tier || estimate.is_of_whole_tier;
    ++fit.faults;
    if (incidence.kind_of(fault.suspect) == SuspectKind::network_switch && fault.shape.reach == 1)
      ++fit.scattered;
    if (incidence.kind_of(fault.suspect) == SuspectKind::link) links.insert(fault.suspect);
    const bool is_plain = incidence.kind_of(fault.suspect) != SuspectKind::network_switch;
    fit.of_nodes += is_plain && fault.shape.reach == 1 ? 0 : 1;
  }
  for (uint32_t id = 0; id < model.trials().size(); ++id) {
    if (model.trials()[id].surprise == 0) continue;
    const auto effect = found.effects.find(id);
    const bool has_effect = effect != found.effects.end();
    const bool is_outlier = model.is_outlier(id, has_effect ? effect->second : Effect{});
    fit.odd_flows += is_outlier ? 1 : 0;
    if (is_outlier || has_effect) fit.affected.push_back(model.trials()[id].flow);
  }
  fit.scattered += count_scattered(incidence.table(), links);
  return fit;
}

template <class SymptomModel>
ModelFit fit_of(SymptomModel fresh, const Incidence& incidence,
                const std::vector<bool>& is_weighed) {
  const Analysis<SymptomModel> analysis(std::move(fresh), incidence, {});
  ModelFit fit = fit_of(incidence, analysis.model, analysis.found);
  fit.score = baseline_of(analysis.model, is_weighed) + analysis.found.score;
  return fit;
}

class ModelComparison {
 public:
  ModelComparison(const Evidence& evidence, const FlowTable& table, CableDelays cables = {})
      : evidence_(evidence),
        cables_(cables),
        timeline_(evidence.timeline()),
        whole_(evidence, timeline_, table, timeline_.span.end),
        incidence_(table) {
    whole_.widen(timeline_.span.begin);
  }

  ModelFit fit(Measure measure, const std::vector<bool>& is_weighed = {}) const {
    return measure == Measure::delay
               ? fit_of(DelayModel(whole_, DelayModel::Measure::low, cables_), incidence_,
                        is_weighed)
               : fit_of(LossModel(whole_, LossModel::Events::lost), incidence_, is_weighed);
  }

  // The same of the flows around these, with their paths or without.
  ModelFit fit_around(std::span<const uint32_t> affected, Measure measure, Traces traces) const {
    const std::vector<uint32_t> flows = flows_around(whole_, affected, kMaxComparedFlows);
    std::vector<BySize<float>> cables;
    std::vector<bool> is_weighed;
    for (const uint32_t id : flows) {
      cables.push_back(id < cables_.size() ? cables_[id] : BySize<float>{});
      // Healthy round trips would tell only how their peers were grouped, and drown the rest.
      is_weighed.push_back(measure == Measure::loss || std::ranges::binary_search(affected, id));
    }
    const FlowTable part = excerpt_of(whole_.table(), flows, traces);
    return ModelComparison(evidence_, part, cables).fit(measure, is_weighed);
  }

  const Window& window() const { return whole_; }

  // The flows that have some packets late, if they are many and all late by the same time. A
  // queue's waits vary.
  std::vector<uint32_t> steadily_late() const {
    std::vector<uint32_t> flows;
    std::vector<double> late_us;
    for (uint32_t id = 0; id < whole_.table().flows.size(); ++id) {
      const Tally& tally = whole_[id][kLarge];
      if (tally.late < std::max(kParams.path_check.min_late_packets,
                                kParams.path_check.min_late_share * tally.timed))
        continue;
      flows.push_back(id);
      late_us.push_back(tally.late_us);
    }
    if (flows.size() < kParams.path_check.min_late_flows) return {};
    const Spread spread = spread_of(std::move(late_us));
    return spread.scale < kParams.path_check.max_lateness_spread * spread.centre
               ? flows
               : std::vector<uint32_t>{};
  }

  // Whether that is one link delaying every packet that is sprayed onto it. Paths must be unknown.
  bool has_sprayed_delay() const {
    const LossAnalysis late(LossModel(whole_, LossModel::Events::late), incidence_, {});
    return std::ranges::any_of(late.found.estimates, [&](const FaultEstimate& estimate) {
      const Fault& fault = estimate.fault;
      return estimate.confidence >= kProbable && fault.gain > kParams.path_check.log_odds &&
             LossModel::rate_of(fault.magnitude) >= kParams.path_check.min_sprayed_share &&
             incidence_.kind_of(fault.suspect) == SuspectKind::link &&
             whole_.table().router->joins_switches(fault.suspect);
    });
  }

 private:
  const Evidence& evidence_;
  CableDelays cables_;
  Timeline timeline_;
  Window whole_;
  Incidence incidence_;
};

// How much more probable the troubles are with the paths forgotten: the log odds, in units of those
// that decide.
template <class Predicate>
double case_against_paths(const ModelComparison& whole, Predicate is_worth_comparing) {
  const auto log_odds_in = [&](Measure measure) {
    const ModelFit first = whole.fit(measure);
    if (!is_worth_comparing(first) || (measure == Measure::delay && first.faults > kMaxDelays))
      return 0.0;
    // The shortest waits in a queue differ from flow to flow, as if they had taken different paths.
    if (measure == Measure::delay &&
        median_wait_us(whole.window(), first.affected) > kParams.causes.min_wait_us)
      return 0.0;
    const ModelFit with = whole.fit_around(first.affected, measure, Traces::hold);
    const ModelFit without = whole.fit_around(first.affected, measure, Traces::mislead);
    return with.rests_on_paths || without.rests_on_paths ? without.score - with.score : 0;
  };
  auto of_loss = in_parallel(whole.window().table(), [&] { return log_odds_in(Measure::loss); });
  const double of_delay = log_odds_in(Measure::delay);
  return of_loss.get() / kParams.path_check.log_odds_of_loss +
         of_delay / kParams.path_check.log_odds;
}

bool shows_spraying(const Evidence& evidence, const ModelComparison& whole) {
  const std::vector<uint32_t> late = whole.steadily_late();
  if (late.empty()) return false;
  const FlowTable part =
      excerpt_of(whole.window().table(), flows_around(whole.window(), late, kMaxComparedFlows),
                 Traces::mislead);
  return ModelComparison(evidence, part).has_sprayed_delay();
}

// Whether a fault keeps to the traced paths, which clears them.
bool traces_hold(const Evidence& evidence, const FlowTable& traced) {
  const ModelComparison whole(evidence, traced);
  const auto has_faults = [](const ModelFit& fit) { return fit.faults > 0; };
  return case_against_paths(whole, has_faults) < -1 && !shows_spraying(evidence, whole);
}

}  // namespace

bool may_be_misled(const Incidence& incidence, const Model& model, const Explanation& found) {
  return fit_of(incidence, model, found).is_poor();
}

bool traces_mislead(const Evidence& evidence, const FlowTable& traced, CableDelays cables,
                    bool doubts_paths) {
  if (evidence.paths().empty() && evidence.logs().drift.tables().empty()) return false;
  const ModelComparison whole(evidence, traced, cables);
  return (doubts_paths && case_against_paths(whole, std::mem_fn(&ModelFit::is_poor)) > 1) ||
         shows_spraying(evidence, whole);
}

bool PathCheck::update(const Evidence& evidence, const Topology& declared, const FlowTable& table,
                       CableDelays cables, Tick now) {
  if (traces_ == Traces::mislead && now >= distrust_ends_) {
    traces_ = Traces::hold;
    next_check_ = now;
    return true;
  }
  if (now < next_check_) return false;
  if (!has_suspects) {
    backoff_ = 1;
    return false;
  }
  const Tick pause = kMinPause + static_cast<Tick>(table.flows.size() / kFlowsCheckedPerTick);
  next_check_ = now + pause * std::exchange(backoff_, std::min(2 * backoff_, kMaxBackoff));
  if (traces_ == Traces::hold) {
    if (!traces_mislead(evidence, table, cables, doubts_paths)) return false;
    traces_ = Traces::mislead;
    distrust_ends_ = now + kParams.path_check.distrust_s * kTicksPerSecond;
  } else {
    if (!traces_hold(evidence, Placement(evidence, declared).table())) return false;
    traces_ = Traces::hold;
  }
  return true;
}

}  // namespace graylink
