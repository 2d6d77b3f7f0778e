#include "core/findings/localizer.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/evidence/driver_log.hpp"
#include "core/evidence/parallel.hpp"
#include "core/findings/causes.hpp"
#include "core/findings/confidence.hpp"
#include "core/findings/counters/clues.hpp"
#include "core/findings/drift/review.hpp"
#include "core/findings/hosts.hpp"
#include "core/findings/job_cases.hpp"
#include "core/findings/sift.hpp"
#include "core/report/advice.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using inference::DelayAnalysis;
using inference::DelayModel;
using inference::LossAnalysis;
using inference::LossModel;
using FaultyFlows = inference::CableFit::FaultyFlows;

constexpr Localizer::Slot kWhole = SIZE_MAX;
constexpr int kFirstSweeps = 6;
constexpr int kLearningRounds = 2;
constexpr double kLeastNotedDoubt = 0.3;  // which also leaves its link unobserved
constexpr double kLeastNotedDelay = 0.97;
constexpr size_t kMostNotedDoubts = 8;

template <class Analysis>
void mark_odd_flows(const Analysis& analysis, std::vector<bool>& is_odd) {
  for (uint32_t id = 0; id < analysis.model.trials().size(); ++id) {
    const inference::Trial& trial = analysis.model.trials()[id];
    if (trial.surprise == 0) continue;
    const auto effect = analysis.found.effects.find(id);
    if (analysis.model.is_odd(
            id, effect == analysis.found.effects.end() ? inference::Effect{} : effect->second)) {
      is_odd[trial.flow] = true;
    }
  }
}

void mark_links(const Finding& finding, std::vector<bool>& links) {
  if (finding.suspect.is_fabric_link()) links[finding.suspect.id] = true;
  for (const Suspect& other : finding.alternatives) {
    if (other.is_fabric_link()) links[other.id] = true;
  }
}

}  // namespace

Localizer::Localizer(const Evidence& evidence, const FlowTable& table, float longest_cable_us)
    : evidence_(evidence), table_(table), cables_(table, longest_cable_us) {}

void Localizer::prepare() {
  if (std::exchange(revision_, table_.revision) != table_.revision || !incidence_) {
    incidence_ = std::make_unique<inference::Incidence>(table_);
  }
  healthy_us_.resize(table_.flows.size());
  notes_ = evidence_.notes();
  notes_.insert(notes_.end(), table_.notes.begin(), table_.notes.end());
  ports_ = std::make_unique<Ports>(evidence_, table_);
  clues_.clear();
  clues::add_physical(*ports_, clues_);
  clues::add_traced(evidence_, *ports_, clues_, notes_);
  clues::add_rates(*ports_, clues_);
  clues::add_queues(*ports_, clues_);
  drift::add_settings(evidence_, *table_.fabric, clues_, notes_);
  drift::add_shortfalls(evidence_, *ports_, clues_, notes_);
  clues::add_transport(*ports_, clues_, notes_);
  loss_hints_ = hints_from(clues_, Family::lossy, *incidence_);
  delay_hints_ = hints_from(clues_, Family::slow, *incidence_);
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

void Localizer::file(Slot slot, Search search, std::vector<Case> cases) {
  cases_[{slot, search}] = std::move(cases);
}

Localizer::Both Localizer::search_both(Slot slot, const Window& window) {
  auto loss = beside(table_, [&] {
    LossAnalysis analysis(LossModel(window, LossModel::Events::lost), *incidence_, loss_hints_);
    std::vector<Case> cases = loss_cases(window, *incidence_, analysis);
    return std::pair(std::move(analysis), std::move(cases));
  });
  DelayAnalysis delay(DelayModel(window, DelayModel::Measure::low, cables_.by_flow()), *incidence_,
                      delay_hints_);
  file(slot, Search::delay, delay_cases(window, *incidence_, delay));
  auto [analysis, cases] = loss.get();
  file(slot, Search::loss, std::move(cases));
  return {std::move(analysis), std::move(delay)};
}

void Localizer::examine(Slot slot, const Window& window) {
  search_both(slot, window);
}

void Localizer::examine_load(Slot slot, const Window& window) {
  auto queues = beside(table_, [&] {
    return queue_cases(
        window, *incidence_,
        DelayAnalysis(DelayModel(window, DelayModel::Measure::waiting), *incidence_, delay_hints_));
  });
  file(slot, Search::hosts, slow_hosts(window));
  if (table_.router->groups().size() > table_.fabric->link_count()) {
    file(slot, Search::late,
         sprayed_delay_cases(
             window, *incidence_,
             LossAnalysis(LossModel(window, LossModel::Events::late), *incidence_, delay_hints_)));
  }
  file(slot, Search::queues, queues.get());
}

void Localizer::examine_whole(const Window& whole, bool refits_cables) {
  const Both found = search_both(kWhole, whole);
  auto lesson = beside(table_, [&] {
    return refits_cables && cables_.learn(*incidence_, found.delay, 1, FaultyFlows::are_left_out);
  });
  summarise(whole, found);
  lesson.get();
  note_long_cables();
}

std::vector<Case> Localizer::conclude(const Window& latest,
                                      std::span<const AbsenceRecord> absences) {
  std::vector<Case> cases = silent_hosts(latest);
  std::erase_if(cases, [&](const Case& c) {
    return std::ranges::any_of(absences, [&](const AbsenceRecord& absence) {
      return name_key(absence.name) == name_key(c.finding.suspect.name);
    });
  });
  for (const NodeId nic : table_.isolated) cases.push_back(isolated_nic(*table_.fabric, nic));
  for (const AbsenceRecord& absence : absences) cases.push_back(absent_host(absence));
  std::vector<Case> missing = std::exchange(cases, {});
  std::set<size_t> of_parts;
  for (size_t analysis = 0; const auto& [key, filed] : cases_) {
    ++analysis;
    if (key.first != kWhole && key.second == Search::loss) of_parts.insert(analysis);
    for (const Case& c : filed) cases.emplace_back(c).analysis = analysis;
  }

  drop_repeats(cases);
  for (Case& c : cases) {
    if (c.agreeing == 1 && of_parts.contains(c.analysis))
      allow_for_luck(c.finding, of_parts.size());
    if (!of_parts.empty() && !c.flows.empty()) allow_for_best_look(c.finding);
    if (c.is_untraced) allow_for_unknown_paths(c.finding);
  }
  drop_illusions(cases, table_, cables_);
  find_causes(cases, clues_, *ports_, *incidence_, latest);
  drop_consequences(cases, *ports_);
  // Probes that only one agent failed to answer tell of a restart or a stall, and of no link.
  std::erase_if(cases, [&](const Case& c) {
    if (!c.of_agent || c.finding.symptom != Symptom::loss) return c.is_faint;
    if (c.convicts()) {
      notes_.push_back(
          fmt::format("The agent on {} left probes unanswered while its own got through, so they "
                      "are not counted as loss.",
                      c.finding.suspect.name));
    }
    return true;
  });
  std::ranges::move(missing, std::back_inserter(cases));
  for (Case& c : cases) c.finding.next_steps = next_steps(*table_.fabric, c.finding);
  jobs::add_cases(evidence_, table_, cases, notes_);
  std::ranges::stable_sort(cases, std::greater(), [](const Case& c) {
    return std::tuple(c.convicts(), family_of(c.finding.symptom) != Family::missing,
                      c.finding.cause != Cause::congestion, c.finding.confidence);
  });
  return cases;
}

void Localizer::summarise(const Window& whole, const Both& found) {
  const auto& [loss, delay] = found;
  summary_ = {.fabric = table_.fabric};
  std::vector<bool> is_odd(table_.flows.size());
  mark_odd_flows(loss, is_odd);
  mark_odd_flows(delay, is_odd);
  is_observed_ = loss.model.loses_everywhere() ? std::vector<bool>(table_.fabric->link_count())
                                               : observed_links(whole, is_odd, *ports_);

  healthy_us_.assign(table_.flows.size(), {});
  for (size_t id = 0; id < delay.model.trials().size(); ++id) {
    const inference::Trial& trial = delay.model.trials()[id];
    for (const size_t size : {kSmall, kLarge}) {
      if (trial.weight[size] > 0)
        healthy_us_[trial.flow][size] = static_cast<float>(delay.model.healthy_us(id, size));
    }
  }
  std::vector<bool> is_counted(table_.flows.size());  // by tuple
  for (size_t id = 0; id < table_.flows.size(); ++id) {
    uint64_t packets = 0;
    for (const Tally& tally : whole[id])
      packets += static_cast<uint64_t>(std::max<double>(tally.sent, tally.timed));
    summary_.packets += packets;
    if (packets > 0) is_counted[table_.flows[id].tuple] = true;
  }
  summary_.flows = std::ranges::count(is_counted, true);
  summary_.typical_rtt_us = delay.model.typical_us();
  if (summary_.typical_rtt_us && table_.fabric->link_count() > 2)
    summary_.least_delay_us = delay.model.floor();

  std::vector<std::string>& notes = summary_.notes;
  note_odd_flows(is_odd);
  if (loss.found.is_cut_short || delay.found.is_cut_short) {
    notes.push_back(fmt::format("The search stops at {} faults, and there may be more.",
                                inference::kMaxFaults));
  }
  if (loss.model.loses_everywhere()) {
    notes.push_back(fmt::format(
        "About {} of packets are lost on every link alike, so none stands out and none counts as "
        "healthy; look for a cause that they share, such as congestion or a QoS setting.",
        format_percent(loss.model.background())));
  }
  if (summary_.typical_rtt_us && table_.fabric->link_count() == 2) {
    notes.emplace_back(
        "With one cable there is nothing to compare its delay with, so only loss is judged.");
  }
  for (const auto& [kind, count] : evidence_.unknown_kinds()) {
    notes.push_back(
        fmt::format("Skipped {} of the unknown kind {}.", count_of(count, "record"), quote(kind)));
  }
}

void Localizer::note_odd_flows(const std::vector<bool>& is_odd) {
  std::set<uint32_t> tuples;
  std::set<std::string> pairs;
  for (size_t id = 0; id < is_odd.size(); ++id) {
    if (!is_odd[id]) continue;
    const Flow& flow = table_.flows[id];
    tuples.insert(flow.tuple);
    pairs.insert(fmt::format("{} → {}", table_.fabric->node(flow.src).name,
                             table_.fabric->node(flow.dst).name));
  }
  if (tuples.empty()) return;
  summary_.notes.push_back(fmt::format(
      "No link explains the delay or loss on {} of {} ({}).", format_count(tuples.size()),
      count_of(summary_.flows, "flow"), list_some({pairs.begin(), pairs.end()}, 2)));
}

void Localizer::note_long_cables() {
  if (!summary_.least_delay_us) return;
  const auto length = [](const inference::Cables::Cable& cable) {
    return std::ranges::max(cable.offset_us);
  };
  const auto count = std::ranges::count_if(
      cables_.all(), [&](const auto& cable) { return length(cable) > summary_.least_delay_us; });
  if (count == 0) return;
  const auto longest = std::ranges::max_element(cables_.all(), {}, length);
  const Suspect ends =
      Suspect::of_link(*table_.fabric, static_cast<LinkId>(2 * (longest - cables_.all().begin())));
  summary_.notes.push_back(fmt::format(
      "Delay that is steady and alike both ways is taken for a cable's length or speed, on {}; the "
      "most is {} each way, on {} ↔ {}.",
      count_of(count, "cable"), format_microseconds(length(*longest)), ends.from, ends.to));
}

Verdict Localizer::verdict(std::vector<Finding> findings, std::vector<Finding> doubts) const {
  Verdict verdict = summary_;
  verdict.notes.insert(verdict.notes.begin(), notes_.begin(), notes_.end());
  std::vector<bool> is_accused(is_observed_.size());
  std::vector<bool> is_doubted(is_observed_.size());
  for (const Finding& finding : findings) mark_links(finding, is_accused);
  for (size_t noted = 0; const Finding& doubt : doubts) {
    // Busy CPUs make a few flows look slow in some short window or other.
    const bool is_delay = doubt.symptom == Symptom::delay;
    if (doubt.confidence < (is_delay ? kLeastNotedDelay : kLeastNotedDoubt)) continue;
    mark_links(doubt, is_doubted);
    if (++noted > kMostNotedDoubts) continue;
    verdict.notes.push_back(fmt::format(
        "There is a hint of {} on {}, too weak to blame it; measure for longer or with more flows.",
        name_of(doubt.symptom), doubt.suspect.label()));
  }
  bool any_observed = false;
  for (LinkId link = 0; link < is_observed_.size(); ++link) {
    if (is_accused[link]) continue;
    const bool is_clear = is_observed_[link] && !is_doubted[link];
    any_observed = any_observed || is_clear;
    if (!is_clear) verdict.unobserved.push_back(link);
  }
  if (any_observed) verdict.status = Status::healthy;
  if (!findings.empty()) verdict.status = Status::degraded;
  verdict.findings = std::move(findings);
  verdict.doubts = std::move(doubts);
  return verdict;
}

}  // namespace graylink
