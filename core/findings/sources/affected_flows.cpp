#include "core/findings/sources/affected_flows.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/evidence/parameters.hpp"

namespace graylink::sources {
namespace {

using inference::Effect;
using inference::Incidence;
using inference::Model;
using inference::Touch;
using inference::Trial;

constexpr size_t kMaxFollowed = 256;  // flows, through time
constexpr double kDecisiveVotes = 6;
constexpr double kAnyEffect = std::numeric_limits<double>::lowest();

constexpr double kMostlyInRuns = 0.7;

// What the flows over a fault saw in about one second.
struct Moment {
  TimeSpan span{INT32_MAX, INT32_MIN};
  double votes = 0;
  double sent = 0;
  double lost = 0;
  double lost_in_outages = 0;
};

size_t count_outages(std::span<const Moment> moments) {
  size_t outages = 0;
  bool is_out = false;
  for (const Moment& moment : moments) {
    if (moment.sent < kParams.loss.min_packets_in_outage) continue;
    const double rate = moment.lost / moment.sent;
    const bool is_in_runs = moment.lost_in_outages > kMostlyInRuns * moment.lost &&
                            moment.lost_in_outages >= 2 * kParams.loss.min_packets_in_outage;
    // An outage's losses are counted with the packets after it, and old slices are joined, so an
    // outage and the recovery from it may share one moment.
    if (rate >= (is_in_runs ? kParams.loss.outage_rate / 2 : kParams.loss.outage_rate)) {
      is_out = true;
    } else if (rate <= kParams.loss.recovered_rate ? std::exchange(is_out, false)
                                                   : is_in_runs && !is_out) {
      ++outages;
    }
  }
  return outages;
}

// The fault acted in the run of moments with the most votes, and in any other that is decisive.
Course course_of(std::span<const Moment> moments) {
  size_t first = 0;
  size_t last = 0;
  double best = 0;
  double run = 0;
  for (size_t start = 0, i = 0; i < moments.size(); ++i) {
    if (run <= 0) start = i;
    run = std::max(run, 0.0) + moments[i].votes;
    if (run > best) std::tie(best, first, last) = std::tuple(run, start, i + 1);
  }
  if (best == 0) last = moments.size();
  for (size_t i = 0; i < moments.size(); ++i) {
    if (moments[i].votes < kDecisiveVotes) continue;
    first = std::min(first, i);
    last = std::max(last, i + 1);
  }
  const auto is_clear = [](std::span<const Moment> part) {
    double votes = 0;
    for (const Moment& moment : part) votes += moment.votes;
    return votes < -kDecisiveVotes;
  };
  Course course{.outages = count_outages(moments)};
  if (is_clear(moments.first(first))) course.began = moments[first].span.begin;
  if (is_clear(moments.subspan(last))) course.ended = moments[last - 1].span.end;
  for (size_t i = course.began ? first : 0; i < (course.ended ? last : moments.size()); ++i) {
    course.sent += moments[i].sent;
    course.lost += moments[i].lost;
    course.lost_in_outages += moments[i].lost_in_outages;
  }
  return course;
}

Course follow(const Window& window, const Model& model, const inference::Fault& fault,
              std::span<const uint32_t> trials) {
  std::map<Tick, Moment> by_second;
  for (const uint32_t id : trials.first(std::min(trials.size(), kMaxFollowed))) {
    const Trial& trial = model.trials()[id];
    const Effect effect = fault.effect_on(trial);
    for (const size_t size : {kSmall, kLarge}) {
      if (trial.weight[size] == 0 || effect[size] < 0.75 * fault.magnitude) continue;
      window.for_each_slice(trial.flow, size, [&](TimeSpan span, const Tally& tally) {
        const Tick since_start = span.begin + span.length() / 2 - window.timeline().span.begin;
        Moment& moment = by_second[(since_start + kTicksPerSecond / 2) / kTicksPerSecond];
        moment.span = {std::min(moment.span.begin, span.begin),
                       std::max(moment.span.end, span.end)};
        moment.votes += model.vote(id, size, tally, effect[size]);
        moment.sent += tally.sent;
        moment.lost += tally.lost;
        moment.lost_in_outages += tally.lost_in_outages;
      });
    }
  }
  std::vector<Moment> moments;
  moments.reserve(by_second.size());
  for (const auto& [second, moment] : by_second) moments.push_back(moment);
  return course_of(moments);
}

// Adds the sizes of a trial that are chosen. It is affected if one shows half its expected effect.
void add(Group& group, const Model& model, uint32_t id, BySize<bool> chosen,
         const Effect& expected) {
  const Trial& trial = model.trials()[id];
  bool is_counted = false;
  bool is_affected = false;
  for (const size_t size : {kSmall, kLarge}) {
    if (!chosen[size] || trial.weight[size] == 0) continue;
    const double lost = model.events(id, size);
    is_counted = true;
    group.sent += trial.weight[size];
    group.lost += lost;
    if (trial.excess[size] < expected[size] / 2 && lost == 0) continue;
    is_affected = true;
    group.excesses.push_back(trial.excess[size]);
  }
  group.flows += is_counted ? 1 : 0;
  group.affected += is_affected ? 1 : 0;
}

}  // namespace

AffectedFlows::AffectedFlows(const Window& window, const Incidence& incidence, const Model& model,
                             const inference::Explanation& found, const inference::Fault& fault) {
  std::vector<uint32_t> alone;   // trials that feel this fault and no other
  std::vector<uint32_t> shared;  // and those that feel it among others
  std::vector<uint32_t> tuple_ids;
  uint32_t previous = kNone;
  for (const Touch& touch : incidence.touches(fault.suspect, model)) {
    if (std::exchange(previous, touch.trial) == touch.trial) continue;
    const Trial& trial = model.trials()[touch.trial];
    const Effect effect = fault.effect_on(trial);
    const BySize<bool> feels{effect[kSmall] >= 0.75 * fault.magnitude,
                             effect[kLarge] >= 0.75 * fault.magnitude};
    add(touch.is_sure() ? over : maybe, model, touch.trial, feels, effect);
    if (touch.is_sure())
      add(small, model, touch.trial, {!feels[kSmall], !feels[kLarge]}, {kAnyEffect, kAnyEffect});

    const auto total = found.effects.find(touch.trial);
    if (total == found.effects.end()) continue;
    const double felt = total->second[kLarge] / effect[kLarge];
    if (felt < 0.99 && !fault.shape.sprayed) continue;  // it more likely went another way
    (felt < 2.01 ? alone : shared).push_back(touch.trial);
    if (trial.surprise == 0) continue;
    if (flows.empty() || flows.back() != trial.flow) flows.push_back(trial.flow);
    tuple_ids.push_back(window.table().flows[trial.flow].tuple);
  }
  std::ranges::sort(tuple_ids);
  tuples = tuple_ids.size() - std::ranges::unique(tuple_ids).size();
  if (!fault.shape.sprayed)
    course = follow(window, model, fault, alone.size() > 1 ? alone : shared);

  if (incidence.kind_of(fault.suspect) != inference::SuspectKind::link) return;
  for (const Incidence::Passage passage : incidence.passages(reverse(fault.suspect))) {
    const uint32_t trial = model.trial_of(passage.flow, passage.back == 1);
    if (trial == kNone || found.effects.contains(trial)) continue;
    add(opposite, model, trial, {true, true}, {fault.magnitude, fault.magnitude});
  }
}

ControlFlows::ControlFlows(const Model& model, const inference::Explanation& found) {
  std::vector<bool> is_affected(model.trials().size());
  for (const auto& [trial, effect] : found.effects) is_affected[trial] = true;
  for (uint32_t id = 0; id < is_affected.size(); ++id) {
    const Trial& trial = model.trials()[id];
    const double weight = trial.weight[kSmall] + trial.weight[kLarge];
    if (is_affected[id] || weight == 0) continue;
    ++all_.flows;
    all_.sent += weight;
    all_.lost += model.events(id, kSmall) + model.events(id, kLarge);
    if (trial.surprise > 0)
      all_.excesses.push_back(std::max(trial.excess[kSmall], trial.excess[kLarge]));
  }
}

Group ControlFlows::against(double effect) const {
  const auto affected =
      std::ranges::count_if(all_.excesses, [&](double excess) { return excess >= effect / 2; });
  return {.flows = all_.flows,
          .affected = static_cast<size_t>(affected),
          .sent = all_.sent,
          .lost = all_.lost};
}

}  // namespace graylink::sources
