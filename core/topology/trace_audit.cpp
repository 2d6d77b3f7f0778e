#include "core/topology/trace_audit.hpp"

#include <algorithm>
#include <utility>

#include "core/inference/analysis.hpp"
#include "core/logs.hpp"
#include "core/placement.hpp"
#include "core/statistics.hpp"

namespace graylink {
namespace {

using namespace inference;

// In log posterior. It is more than one more fault costs, so that two bad uplinks stay two.
constexpr double kLeastLead = 12;
constexpr size_t kLeastOddFlows = 2;
constexpr double kSure = 0.5;

constexpr size_t kLeastLateFlows = 6;
constexpr float kLeastLate = 5;
constexpr float kLeastLateShare = 0.1F;
constexpr double kSteady = 0.05;  // of the lateness, from flow to flow
constexpr double kNearlyAll = 0.7;

constexpr Tick kLeastPause = 2 * kTicksPerSecond;
constexpr size_t kFlowsAuditedPerTick = 1000;  // which keeps it to a few percent of a core
constexpr Tick kDistrust = 3600 * kTicksPerSecond;

enum class Measure { loss, delay };

// How well one way of placing the flows accounts for one measure.
struct Account {
  double score = 0;
  size_t faults = 0;
  size_t of_nodes = 0;   // faults that are a whole switch's, or that spare some flows
  size_t odd_flows = 0;  // that are worse than the faults account for

  // One plain fault on a link, with nothing over, needs no second opinion.
  bool is_strained() const { return faults > 1 || of_nodes > 0 || odd_flows >= kLeastOddFlows; }
};

template <class SymptomModel>
Account account_of(SymptomModel fresh, const Incidence& incidence) {
  const Analysis<SymptomModel> analysis(std::move(fresh), incidence, {});
  Account account{.score = analysis.found.score};
  for (const Accusation& accusation : analysis.found.accusations) {
    if (accusation.confidence < kSure) continue;
    const Fault& fault = accusation.fault;
    ++account.faults;
    const bool is_plain = incidence.kind_of(fault.suspect) != SuspectKind::network_switch;
    account.of_nodes += is_plain && fault.shape.reach == 1 ? 0 : 1;
  }
  for (uint32_t id = 0; id < analysis.model.trials().size(); ++id) {
    if (analysis.model.trials()[id].surprise == 0) continue;
    const auto effect = analysis.found.effects.find(id);
    const bool has_effect = effect != analysis.found.effects.end();
    account.odd_flows += analysis.model.is_odd(id, has_effect ? effect->second : Effect{}) ? 1 : 0;
  }
  return account;
}

class Hearing {
 public:
  Hearing(const Evidence& evidence, const FlowTable& table)
      : timeline_(evidence.timeline()),
        whole_(evidence, timeline_, table, timeline_.span.end),
        incidence_(table) {
    whole_.widen(timeline_.span.begin);
  }

  Account account(Measure measure) const {
    return measure == Measure::delay
               ? account_of(DelayModel(whole_, DelayModel::Measure::low), incidence_)
               : account_of(LossModel(whole_, LossModel::Events::lost), incidence_);
  }

  // Whether many flows have some packets late, and all by the same time. A queue's waits vary.
  bool has_steady_lateness() const {
    std::vector<double> late_us;
    for (size_t id = 0; id < whole_.table().flows.size(); ++id) {
      const Tally& tally = whole_[id][kLarge];
      if (tally.late >= std::max(kLeastLate, kLeastLateShare * tally.timed))
        late_us.push_back(tally.late_us);
    }
    if (late_us.size() < kLeastLateFlows) return false;
    const Spread spread = spread_of(std::move(late_us));
    return spread.scale < kSteady * spread.centre;
  }

  // Whether that is one link delaying every packet that is sprayed onto it. Paths must be unknown.
  bool has_sprayed_delay() const {
    const LossAnalysis late(LossModel(whole_, LossModel::Events::late), incidence_, {});
    return std::ranges::any_of(late.found.accusations, [&](const Accusation& accusation) {
      const Fault& fault = accusation.fault;
      return accusation.confidence >= kSure && fault.gain > kLeastLead &&
             LossModel::rate_of(fault.magnitude) >= kNearlyAll &&
             incidence_.kind_of(fault.suspect) == SuspectKind::link &&
             whole_.table().router->joins_switches(fault.suspect);
    });
  }

 private:
  Timeline timeline_;
  Window whole_;
  Incidence incidence_;
};

}  // namespace

bool traces_mislead(const Evidence& evidence, const FlowTable& traced, const Topology& declared) {
  if (evidence.paths().empty() && evidence.logs().drift.tables().empty()) return false;
  const Hearing believing(evidence, traced);
  std::optional<Placement> untraced;
  std::optional<Hearing> hearing;
  const auto doubting = [&]() -> const Hearing& {
    if (hearing) return *hearing;
    return hearing.emplace(evidence, untraced.emplace(evidence, declared, Traces::mislead).table());
  };
  for (const Measure measure : {Measure::loss, Measure::delay}) {
    const Account with = believing.account(measure);
    if (with.is_strained() && doubting().account(measure).score > with.score + kLeastLead)
      return true;
  }
  return believing.has_steady_lateness() && doubting().has_sprayed_delay();
}

bool TraceAudit::changes_its_mind(const Evidence& evidence, const FlowTable& table,
                                  const Topology& declared, Tick now) {
  if (now < next_look_) return false;
  if (std::exchange(traces_, Traces::hold) == Traces::mislead) return true;
  if (!has_suspects) return false;
  next_look_ = now + kLeastPause + static_cast<Tick>(table.flows.size() / kFlowsAuditedPerTick);
  if (!traces_mislead(evidence, table, declared)) return false;
  traces_ = Traces::mislead;
  next_look_ = now + kDistrust;
  return true;
}

}  // namespace graylink
