#include "core/report/coverage.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/report/gaps.hpp"
#include "core/report/readings.hpp"
#include "core/report/trouble.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxNotedDoubts = 8;

// What speaks for the health of one link.
struct Exposure {
  float packets = 0;
  float flows = 0;
  float odd_flows = 0;
  float log_never_crossed = 0;  // the chance that no flow took it at all

  bool is_enough() const {
    const bool mostly_normal =
        odd_flows <= 2 || odd_flows < kParams.loss.max_outliers_on_link * (flows + odd_flows);
    return packets >= kParams.loss.packets_to_observe && flows > 0 &&
           log_never_crossed <= std::log(kParams.loss.max_chance_never_crossed) && mostly_normal;
  }
};

// A port vouches for a link if it would have counted what the link lost.
bool is_counted(const Ports& ports, LinkId link) {
  const PortView* receiver = ports.at_head(link);
  const PortView* sender = ports.at_tail(link);
  const auto is_clean = [](const PortView* port, Count traffic, Count events) {
    return port != nullptr && port->whole.has(events) &&
           port->whole[traffic] >= kParams.loss.packets_to_observe &&
           port->whole[events] <= 2 + 1e-4 * port->whole[traffic];
  };
  return is_clean(receiver, Count::rx_packets, Count::gaps_seen) ||
         is_clean(sender, Count::tx_packets, Count::naks_received) ||
         (receiver != nullptr && !receiver->whole.has(Count::gaps_seen) &&
          receiver->counts_damage() &&
          receiver->whole[Count::rx_packets] >= kParams.loss.packets_to_observe);
}

// By link. `is_outlier` is by flow.
std::vector<Exposure> exposures(const Window& window, const std::vector<bool>& is_outlier) {
  const FlowTable& table = window.table();
  std::vector<Exposure> sums(table.router->groups().size());
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const Flow& flow = table.flows[id];
    const auto& [small, large] = window[id];
    const float timed = small.timed + large.timed;
    const float delivered =
        std::max(static_cast<float>(small.sent + large.sent) - small.lost - large.lost, timed);
    for (const auto& [route, packets] :
         {std::pair(&flow.forward, delivered),
          {&flow.back, flow.loses_both_ways() ? delivered : timed}}) {
      if (packets <= 0 && !is_outlier[id]) continue;
      for (const GroupId group : *route) {
        (is_outlier[id] ? sums[group].odd_flows : sums[group].flows) += 1;
        sums[group].packets += is_outlier[id] ? 1e-3F : packets;
      }
    }
  }
  const LinkId links = table.fabric->link_count();
  for (LinkId link = 0; link < links; ++link)
    sums[link].log_never_crossed = -100 * sums[link].flows;
  spread_over_links(
      table.router->groups(), links, sums, [](Exposure& link, const Exposure& group, float share) {
        link.packets += share * group.packets;
        link.flows += share * group.flows;
        link.odd_flows += share * group.odd_flows;
        link.log_never_crossed -= share * (1 + share / 2) * group.flows;  // log(1 - share), nearly
      });
  sums.resize(links);
  return sums;
}

template <class Analysis>
void mark_outliers(const Analysis& analysis, std::vector<bool>& is_outlier) {
  for (uint32_t id = 0; id < analysis.model.trials().size(); ++id) {
    const inference::Trial& trial = analysis.model.trials()[id];
    if (trial.surprise == 0) continue;
    const auto effect = analysis.found.effects.find(id);
    if (analysis.model.is_outlier(
            id, effect == analysis.found.effects.end() ? inference::Effect{} : effect->second)) {
      is_outlier[trial.flow] = true;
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

Coverage::Coverage(const Window& whole, const inference::Incidence& incidence, const Ports& ports,
                   const inference::LossAnalysis& loss, const inference::DelayAnalysis& delay) {
  const FlowTable& table = whole.table();
  summary_ = {.fabric = table.fabric};
  std::vector<bool> is_outlier(table.flows.size());
  mark_outliers(loss, is_outlier);
  mark_outliers(delay, is_outlier);
  const bool can_clear = !loss.model.loses_everywhere();
  for (LinkId link = 0; const Exposure& exposure : exposures(whole, is_outlier)) {
    is_probed_.push_back(can_clear && exposure.is_enough());
    is_observed_.push_back(is_probed_.back() ||
                           (can_clear && exposure.odd_flows == 0 && is_counted(ports, link)));
    ++link;
  }
  gap_ = gap_in_coverage(whole, ports, is_observed_);
  trouble_ = lossy_flows(whole, incidence, loss);
  if (trouble_.empty()) trouble_ = slow_flows(whole, delay);
  if (trouble_.empty() && !can_clear) {
    trouble_ = fmt::format("about {} of packets are lost on every link alike",
                           format_percent(loss.model.background()));
  }

  healthy_us_.assign(table.flows.size(), {});
  for (size_t id = 0; id < delay.model.trials().size(); ++id) {
    const inference::Trial& trial = delay.model.trials()[id];
    for (const size_t size : {kSmall, kLarge}) {
      if (trial.weight[size] > 0)
        healthy_us_[trial.flow][size] = static_cast<float>(delay.model.healthy_us(id, size));
    }
  }
  std::vector<bool> has_packets(table.flows.size());  // by tuple
  for (size_t id = 0; id < table.flows.size(); ++id) {
    if (table.flows[id].is_timeout()) continue;
    uint64_t packets = 0;
    for (const Tally& tally : whole[id])
      packets += static_cast<uint64_t>(std::max<double>(tally.sent, tally.timed));
    summary_.packets += packets;
    if (packets > 0) has_packets[table.flows[id].tuple] = true;
  }
  summary_.flows = std::ranges::count(has_packets, true);
  summary_.typical_rtt_us = delay.model.typical_us();
  if (summary_.typical_rtt_us && table.fabric->link_count() > 2)
    summary_.least_delay_us = delay.model.floor();

  std::vector<std::string>& notes = summary_.notes;
  note_outliers(table, is_outlier);
  if (loss.model.loses_everywhere()) {
    notes.push_back(fmt::format(
        "About {} of packets are lost on every link alike, so none stands out and none counts as "
        "healthy; look for a cause that they share, such as congestion or a QoS setting.",
        format_percent(loss.model.background())));
  }
  if (summary_.typical_rtt_us && table.fabric->link_count() == 2) {
    notes.emplace_back(
        "With one cable there is nothing to compare its delay with, so only loss is judged.");
  }
  for (const auto& [kind, count] : whole.evidence().unknown_kinds()) {
    notes.push_back(
        fmt::format("Skipped {} of the unknown kind {}.", count_of(count, "record"), quote(kind)));
  }
}

void Coverage::note_outliers(const FlowTable& table, const std::vector<bool>& is_outlier) {
  std::set<uint32_t> tuples;
  std::set<std::string> pairs;
  for (size_t id = 0; id < is_outlier.size(); ++id) {
    if (!is_outlier[id]) continue;
    const Flow& flow = table.flows[id];
    tuples.insert(flow.tuple);
    pairs.insert(fmt::format("{} → {}", table.fabric->node(flow.src).name,
                             table.fabric->node(flow.dst).name));
  }
  if (tuples.empty()) return;
  summary_.notes.push_back(fmt::format(
      "No link explains the delay or loss on {} of {} ({}).", format_count(tuples.size()),
      count_of(summary_.flows, "flow"), list_some({pairs.begin(), pairs.end()}, 2)));
}

void Coverage::note_long_cables(const inference::Cables& cables) {
  if (!summary_.least_delay_us) return;
  const auto length = [](const inference::Cables::Cable& cable) {
    return std::ranges::max(cable.offset_us);
  };
  const auto count = std::ranges::count_if(
      cables.all(), [&](const auto& cable) { return length(cable) > summary_.least_delay_us; });
  if (count == 0) return;
  const auto longest = std::ranges::max_element(cables.all(), {}, length);
  const Suspect ends =
      Suspect::of_link(*summary_.fabric, static_cast<LinkId>(2 * (longest - cables.all().begin())));
  summary_.notes.push_back(fmt::format(
      "Delay that is steady and alike both ways is taken for a cable's length or speed, on {}; the "
      "most is {} each way, on {} ↔ {}.",
      count_of(count, "cable"), format_microseconds(length(*longest)), ends.from, ends.to));
}

Verdict Coverage::verdict(std::vector<Finding> findings, std::vector<Finding> doubts,
                          std::span<const Finding> unmeasured,
                          std::span<const std::string> troubles) const {
  Verdict verdict = summary_;
  verdict.reason = trouble_.empty() && !troubles.empty() ? troubles.front() : trouble_;
  std::vector<bool> is_blamed(is_observed_.size());
  std::vector<bool> is_doubted(is_observed_.size());
  for (const Finding& finding : findings) mark_links(finding, is_blamed);
  for (size_t noted = 0; const Finding& doubt : doubts) {
    // Busy CPUs make a few flows look slow in some short window or other.
    const bool is_delay = doubt.symptom == Symptom::delay;
    if (doubt.confidence <
        (is_delay ? kParams.confidence.noted_delay_doubt : kParams.confidence.noted_doubt))
      continue;
    mark_links(doubt, is_doubted);
    if (verdict.reason.empty() && !is_delay && doubt.confidence >= kParams.confidence.finding) {
      verdict.reason = fmt::format("{} may have {}, and there is too little evidence to be sure",
                                   doubt.suspect.label(), name_of(doubt.symptom));
    }
    if (++noted > kMaxNotedDoubts) continue;
    verdict.notes.push_back(fmt::format(
        "There is a hint of {} on {}, too weak to blame it; measure for longer or with more flows.",
        name_of(doubt.symptom), doubt.suspect.label()));
  }
  std::vector<std::string> places;
  for (const Finding& finding : unmeasured) {
    mark_links(finding, is_doubted);
    places.push_back(finding.suspect.label());
  }
  if (!places.empty()) {
    verdict.notes.push_back(
        fmt::format("Nothing has been measured on {} since the evidence of a fault there stopped.",
                    list_some(places, 6)));
  }
  for (LinkId link = 0; link < is_observed_.size(); ++link) {
    if (!is_blamed[link] && (!is_observed_[link] || is_doubted[link]))
      verdict.unobserved.push_back(link);
  }
  if (verdict.reason.empty()) verdict.reason = gap_;
  verdict.status = verdict.reason.empty() ? Status::healthy : Status::unknown;
  if (!findings.empty()) {
    verdict.status = Status::degraded;
    verdict.reason.clear();
  }
  verdict.findings = std::move(findings);
  verdict.doubts = std::move(doubts);
  return verdict;
}

}  // namespace graylink
