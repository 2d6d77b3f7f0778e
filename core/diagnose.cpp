#include "core/diagnose.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "core/findings.hpp"
#include "core/text.hpp"

namespace graylink {
namespace {

constexpr size_t kLeastWitnesses = 2;  // one odd flow convicts nothing
constexpr double kLeastDoubt = 0.3;
constexpr double kMostChanceNeverCrossed = 0.05;
constexpr double kMostOddShare = 0.25;

// What speaks for the health of one link.
struct Exposure {
  double packets = 0;
  double never_crossed = 1;  // the chance that no flow took it at all
  double flows = 0;
  double odd_flows = 0;

  bool is_enough() const {
    const bool mostly_normal = odd_flows <= 2 || odd_flows < kMostOddShare * (flows + odd_flows);
    return packets >= kPacketsToObserve && never_crossed <= kMostChanceNeverCrossed &&
           mostly_normal;
  }
};

class Judge {
 public:
  explicit Judge(FlowTable table)
      : table_(std::move(table)), loss_(table_), delay_(table_), is_odd_(table_.flows.size()) {}

  Verdict judge(const Evidence& evidence) && {
    verdict_.notes = evidence.notes();
    verdict_.notes.insert(verdict_.notes.end(), table_.notes.begin(), table_.notes.end());
    hear(loss_);
    hear(delay_);
    std::ranges::stable_sort(verdict_.findings, std::greater(), &Finding::confidence);
    for (const NodeId nic : table_.isolated) {
      verdict_.findings.push_back(describe_isolated(table_.fabric, nic));
    }
    for (const AbsenceRecord& absence : evidence.absences()) {
      verdict_.findings.push_back(describe(absence));
    }

    const bool any_observed = list_unobserved();
    if (!verdict_.findings.empty()) {
      verdict_.status = Status::degraded;
    } else if (any_observed) {
      verdict_.status = Status::healthy;
    }
    summarise(evidence);
    verdict_.fabric = std::make_shared<const Topology>(std::move(table_.fabric));
    return std::move(verdict_);
  }

 private:
  template <class Analysis>
  void hear(const Analysis& analysis) {
    for (const inference::Accusation& accusation : analysis.found.accusations) {
      if (accusation.confidence < kLeastDoubt) continue;
      auto [finding, witnesses] = describe(table_, analysis, accusation);
      if (finding.confidence >= kLeastConfidence && witnesses >= kLeastWitnesses) {
        mark(finding, accused_);
        verdict_.findings.push_back(std::move(finding));
        continue;
      }
      mark(finding, doubted_);
      verdict_.notes.push_back(
          fmt::format("There is a hint of {} on {}, too weak to blame it; measure for longer or "
                      "with more flows.",
                      name_of(finding.symptom), finding.suspect.label()));
    }
    if (analysis.found.accusations.size() == inference::kMaxFaults) {
      verdict_.notes.push_back(fmt::format("The search stops at {} faults, and there may be more.",
                                           inference::kMaxFaults));
    }
    for (size_t trial = 0; trial < analysis.found.effects.size(); ++trial) {
      if (analysis.model.is_odd(trial, analysis.found.effects[trial])) {
        is_odd_[analysis.model.trials()[trial].flow] = true;
      }
    }
  }

  static void mark(const Finding& finding, std::set<LinkId>& links) {
    if (finding.suspect.kind == Suspect::Kind::link) links.insert(finding.suspect.id);
    for (const Suspect& other : finding.alternatives) {
      if (other.kind == Suspect::Kind::link) links.insert(other.id);
    }
  }

  std::vector<Exposure> exposures() const {
    std::vector<Exposure> links(table_.fabric.link_count());
    std::set<std::pair<uint32_t, uint32_t>> counted;  // a tuple's sizes share one choice of path
    for (size_t id = 0; id < table_.flows.size(); ++id) {
      const Flow& flow = table_.flows[id];
      const uint64_t timed = flow.tally.rtt.size();
      const uint64_t delivered = std::max(flow.tally.sent - flow.tally.lost, timed);
      const uint64_t returned = flow.kind == Observation::Kind::probe ? delivered : timed;
      for (const auto& [route, packets] :
           {std::pair(flow.forward, delivered), {flow.back, returned}}) {
        const bool is_new_choice =
            !is_odd_[id] && packets > 0 && counted.insert({flow.tuple, route}).second;
        for (const Crossing& crossing : table_.routes[route]) {
          Exposure& link = links[crossing.link];
          (is_odd_[id] ? link.odd_flows : link.flows) += crossing.share;
          if (!is_odd_[id]) link.packets += crossing.share * static_cast<double>(packets);
          if (is_new_choice) link.never_crossed *= 1 - crossing.share;
        }
      }
    }
    return links;
  }

  // Returns whether any link was observed well enough.
  bool list_unobserved() {
    const std::vector<Exposure> links = exposures();
    bool any_observed = false;
    for (LinkId link = 0; link < links.size(); ++link) {
      if (accused_.contains(link)) continue;
      if (links[link].is_enough() && !doubted_.contains(link) && !loss_.model.loses_everywhere()) {
        any_observed = true;
      } else {
        verdict_.unobserved.push_back(link);
      }
    }
    return any_observed;
  }

  void summarise(const Evidence& evidence) {
    std::set<uint32_t> tuples;
    std::set<uint32_t> odd_tuples;
    std::set<std::string> odd_pairs;
    for (size_t id = 0; id < table_.flows.size(); ++id) {
      const Flow& flow = table_.flows[id];
      tuples.insert(flow.tuple);
      verdict_.packets += std::max<uint64_t>(flow.tally.sent, flow.tally.rtt.size());
      if (!is_odd_[id]) continue;
      odd_tuples.insert(flow.tuple);
      odd_pairs.insert(fmt::format("{} → {}", table_.fabric.node(flow.src).name,
                                   table_.fabric.node(flow.dst).name));
    }
    verdict_.flows = tuples.size();
    verdict_.typical_rtt_us = delay_.model.typical_us();
    if (verdict_.typical_rtt_us && table_.fabric.link_count() > 2)
      verdict_.least_delay_us = delay_.model.floor();

    std::vector<std::string>& notes = verdict_.notes;
    if (!odd_tuples.empty()) {
      notes.push_back(fmt::format("No link explains the delay or loss on {} of {} ({}).",
                                  format_count(odd_tuples.size()), count_of(tuples.size(), "flow"),
                                  list_some({odd_pairs.begin(), odd_pairs.end()}, 2)));
    }
    if (loss_.model.loses_everywhere()) {
      notes.push_back(fmt::format(
          "About {} of packets are lost on every link alike, so none stands out and none counts as "
          "healthy; look for a cause that they share, such as congestion or a QoS setting.",
          format_percent(loss_.model.background())));
    }
    if (verdict_.typical_rtt_us && table_.fabric.link_count() == 2) {
      notes.emplace_back(
          "With one cable there is nothing to compare its delay with, so only loss "
          "is judged.");
    }
    for (const auto& [kind, count] : evidence.unknown_kinds()) {
      notes.push_back(fmt::format("Skipped {} of the unknown kind {}.", count_of(count, "record"),
                                  quote(kind)));
    }
  }

  FlowTable table_;
  LossAnalysis loss_;
  DelayAnalysis delay_;
  std::vector<bool> is_odd_;  // by flow
  std::set<LinkId> accused_;
  std::set<LinkId> doubted_;
  Verdict verdict_;
};

}  // namespace

Verdict diagnose(const Evidence& evidence, const Topology& declared) {
  return Judge(place_flows(evidence, declared)).judge(evidence);
}

}  // namespace graylink
