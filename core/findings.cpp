#include "core/findings.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/advice.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"

namespace graylink {
namespace {

using inference::Accusation;
using inference::SuspectId;
using inference::Touch;
using inference::Trial;

constexpr double kMostConfidence = 0.9999;  // the model itself is never beyond doubt

Suspect suspect_of(const Topology& fabric, SuspectId id, double probability) {
  Suspect suspect = id < fabric.link_count() ? Suspect::of_link(fabric, id)
                                             : Suspect::of_node(fabric, id - fabric.link_count());
  suspect.probability = probability * kMostConfidence;
  return suspect;
}

Finding begin_finding(const Topology& fabric, const Accusation& accusation, Symptom symptom) {
  Finding finding{.suspect = suspect_of(fabric, accusation.fault.suspect, accusation.probability),
                  .symptom = symptom,
                  .confidence = accusation.confidence * kMostConfidence,
                  .large_packets = accusation.fault.size_dependence > 0};
  for (const inference::Rival& rival : accusation.alternatives) {
    finding.alternatives.push_back(suspect_of(fabric, rival.suspect, rival.probability));
  }
  return finding;
}

// Sums over some trials.
struct Group {
  std::set<uint32_t> tuples;
  std::set<uint32_t> affected_tuples;
  std::vector<double> excesses;  // of the affected trials
  uint64_t sent = 0;
  uint64_t lost = 0;
};

// The trials sorted by how they bear on one fault.
struct Witnesses {
  Group over;      // known to meet the suspect
  Group maybe;     // with paths that may meet it
  Group small;     // known to meet it, with packets too small to feel all of it
  Group opposite;  // over the other direction of its cable, and clear of every fault
  Group clear;     // clear of every fault

  template <class Analysis>
  Witnesses(const FlowTable& table, const Analysis& analysis, const inference::Fault& fault) {
    const auto add = [&](Group& group, uint32_t id, double expected) {
      const Trial& trial = analysis.model.trials()[id];
      const uint32_t tuple = table.flows[trial.flow].tuple;
      group.tuples.insert(tuple);
      group.sent += trial.sent;
      group.lost += trial.lost;
      if (analysis.model.excess(id) < expected / 2 && trial.lost == 0) return;
      group.affected_tuples.insert(tuple);
      group.excesses.push_back(analysis.model.excess(id));
    };
    const std::vector<double>& effects = analysis.found.effects;

    std::optional<uint32_t> previous;
    for (const Touch& touch : analysis.incidence.touches(fault.suspect)) {
      if (std::exchange(previous, touch.trial) == touch.trial) continue;
      const double effect = fault.effect_on(analysis.model.trials()[touch.trial]);
      if (effect >= 0.75 * fault.magnitude) {
        add(touch.share == 1 ? over : maybe, touch.trial, effect);
      } else if (touch.share == 1) {
        add(small, touch.trial, std::numeric_limits<double>::lowest());
      }
    }
    if (fault.suspect < table.fabric.link_count()) {
      for (const Touch& touch : analysis.incidence.touches(reverse(fault.suspect))) {
        if (touch.share == 1 && effects[touch.trial] == 0)
          add(opposite, touch.trial, fault.magnitude);
      }
    }
    for (uint32_t id = 0; id < effects.size(); ++id) {
      if (effects[id] == 0) add(clear, id, fault.magnitude);
    }
  }

  size_t count() const { return over.affected_tuples.size() + maybe.affected_tuples.size(); }
};

std::string place_of(const Suspect& suspect) {
  if (suspect.kind == Suspect::Kind::link) return "over this link";
  return suspect.kind == Suspect::Kind::nic ? "of this NIC" : "through this switch";
}

std::string share_of_flows(const Group& group) {
  return fmt::format("{} of {}", format_count(group.affected_tuples.size()),
                     count_of(group.tuples.size(), "flow"));
}

std::string share_lost(const Group& group) {
  return fmt::format("{} of {}", format_count(group.lost), count_of(group.sent, "packet"));
}

void finish(const Topology& fabric, Finding& finding) {
  if (finding.suspect.kind == Suspect::Kind::nic) {
    finding.evidence.emplace_back("its probes to itself, which cross no cable, show the same");
  }
  finding.next_steps = next_steps(fabric, finding);
}

}  // namespace

SupportedFinding describe(const FlowTable& table, const DelayAnalysis& delay,
                          const Accusation& accusation) {
  Finding finding = begin_finding(table.fabric, accusation, Symptom::delay);
  finding.added_delay_us = accusation.fault.magnitude;
  finding.cause = finding.large_packets ? Cause::reduced_rate : Cause::added_delay;
  if (finding.suspect.kind == Suspect::Kind::nic && !finding.large_packets) {
    finding.cause = Cause::slow_host;
  }

  const Witnesses seen(table, delay, accusation.fault);
  const std::string place = place_of(finding.suspect);
  std::vector<std::string>& evidence = finding.evidence;
  if (!seen.over.excesses.empty()) {
    evidence.push_back(fmt::format("{} {} are {} slower than their peers",
                                   share_of_flows(seen.over), place,
                                   format_microseconds(median(seen.over.excesses))));
  }
  if (!seen.maybe.excesses.empty()) {
    evidence.push_back(fmt::format("{} with untraced paths that may run {} are {} slower",
                                   share_of_flows(seen.maybe), place,
                                   format_microseconds(median(seen.maybe.excesses))));
  }
  if (!seen.small.excesses.empty()) {
    evidence.push_back(
        fmt::format("small packets are only {} slower, so the delay grows with size",
                    format_microseconds(std::max(0.0, median(seen.small.excesses)))));
  }
  if (!seen.opposite.tuples.empty()) {
    evidence.push_back(fmt::format("the other way along this cable, {} are that slow",
                                   share_of_flows(seen.opposite)));
  }
  if (!seen.clear.tuples.empty()) {
    evidence.push_back(fmt::format("elsewhere {} are that slow, and a round trip takes {}",
                                   share_of_flows(seen.clear),
                                   format_microseconds(delay.model.typical_us().value_or(0))));
  }
  finish(table.fabric, finding);
  return {std::move(finding), seen.count()};
}

SupportedFinding describe(const FlowTable& table, const LossAnalysis& loss,
                          const Accusation& accusation) {
  Finding finding = begin_finding(table.fabric, accusation, Symptom::loss);
  const double rate = inference::LossModel::rate_of(accusation.fault.magnitude);
  finding.loss_rate = rate;
  // Corruption also hits large packets hardest, but not most of them while sparing the small.
  const bool size_filter = accusation.fault.size_dependence == 1 && rate > 0.5;
  finding.cause = size_filter ? Cause::silent_drop : Cause::undetermined;

  const Witnesses seen(table, loss, accusation.fault);
  const std::string place = place_of(finding.suspect);
  std::vector<std::string>& evidence = finding.evidence;
  if (seen.over.lost > 0) {
    evidence.push_back(fmt::format("{} {} were lost, on {}", share_lost(seen.over), place,
                                   share_of_flows(seen.over)));
  }
  if (seen.maybe.lost > 0) {
    evidence.push_back(fmt::format("{} with untraced paths that may run {} lost packets",
                                   share_of_flows(seen.maybe), place));
  }
  if (seen.small.sent > 0) {
    evidence.push_back(
        fmt::format("small packets do better: {} were lost", share_lost(seen.small)));
  }
  if (seen.opposite.sent > 0) {
    evidence.push_back(
        fmt::format("the other way along this cable, {} were lost", share_lost(seen.opposite)));
  }
  if (seen.clear.sent > 0) {
    evidence.push_back(fmt::format("elsewhere {} were lost", share_lost(seen.clear)));
  }
  finish(table.fabric, finding);
  return {std::move(finding), seen.count()};
}

Finding describe_isolated(const Topology& fabric, NodeId nic) {
  Finding finding{.suspect = suspect_of(fabric, fabric.link_count() + nic, 1),
                  .symptom = Symptom::unreachable,
                  .confidence = kMostConfidence,
                  .evidence = {"no probe got through to or from it, though the NICs that it tried "
                               "all reach others"}};
  finding.next_steps = next_steps(fabric, finding);
  return finding;
}

Finding describe(const AbsenceRecord& absence) {
  Finding finding{.suspect = {.kind = Suspect::Kind::host, .name = absence.name, .probability = 1},
                  .symptom = Symptom::absent,
                  .confidence = 1};
  if (!absence.reason.empty()) finding.evidence.push_back(absence.reason);
  finding.next_steps = next_steps({}, finding);
  return finding;
}

}  // namespace graylink
