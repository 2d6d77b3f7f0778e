// The odd one out among the NICs' settings, and the changes that came before a finding.
#include "core/report/settings.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/report/sentences.hpp"
#include "core/topology/fabric.hpp"
#include "core/util/text.hpp"

namespace graylink::drift {
namespace {

using Change = DriftLog::Change;

constexpr size_t kMaxNotes = 8;
constexpr size_t kMaxLines = 4;          // for each finding
constexpr double kShortlyBefore = 3600;  // long enough for the reboot that an upgrade takes
constexpr double kReportingLag = 30;     // so a change may be told after what it caused
constexpr size_t kMinInARollout = 3;

// The NICs that a finding is on, or whose cables or host it is on.
std::set<NodeId> nics_of(const Finding& finding, const Topology& fabric) {
  std::set<NodeId> nics;
  const Suspect& suspect = finding.suspect;
  if (suspect.kind == Suspect::Kind::host) {
    for (NodeId node = 0; node < fabric.nodes().size(); ++node) {
      if (equal_ignoring_case(fabric.node(node).host, suspect.name)) nics.insert(node);
    }
  }
  for (const std::string* name : {&suspect.name, &suspect.from, &suspect.to}) {
    if (const auto node = fabric.find(*name); node && fabric.node(*node).is_nic())
      nics.insert(*node);
  }
  return nics;
}

// One change, on every NIC that had it.
struct Rollout {
  using Nic = std::pair<NodeId, std::optional<double>>;  // and when

  std::string words;  // "firmware changed from A to B"
  bool since_baseline = false;
  std::vector<Nic> nics;
};

std::vector<Rollout> rollouts_in(const DriftLog& log, const Timeline& timeline,
                                 const Topology& fabric) {
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, bool>, Rollout> all;
  for (const DriftLog::Nic& nic : log.nics()) {
    if (nic.changes.empty() && nic.baseline.empty()) continue;
    const auto node = find_nic(fabric, nic.settings.nic);
    if (!node) continue;
    for (const Change& change : nic.changes) {
      all[{change.key, change.from, change.to, false}].nics.emplace_back(
          *node, change.arrival ? timeline.seconds_at(*change.arrival) : change.t);
    }
    for (const auto& [key, value] : nic.settings.values) {
      if (const auto old = nic.baseline.find(key);
          old != nic.baseline.end() && old->second != value)
        all[{key, old->second, value, true}].nics.emplace_back(*node, std::nullopt);
    }
  }
  std::vector<Rollout> rollouts;
  for (auto& [change, rollout] : all) {
    const auto& [key, from, to, since_baseline] = change;
    rollout.words = fmt::format("{} changed from {} to {}", key, from, to);
    rollout.since_baseline = since_baseline;
    rollouts.push_back(std::move(rollout));
  }
  return rollouts;
}

std::string where(const Rollout& rollout, const Topology& fabric) {
  return rollout.nics.size() == 1 ? fabric.node(rollout.nics.front().first).name
                                  : count_of(rollout.nics.size(), "NIC");
}

// A change counts if it was on one of the finding's own NICs, or on many at once.
std::optional<std::string> as_evidence(Rollout rollout, const Finding& finding,
                                       const std::set<NodeId>& own, const Topology& fabric) {
  std::erase_if(rollout.nics, [&](const Rollout::Nic& nic) {
    return nic.second && finding.began &&
           (*nic.second < *finding.began - kShortlyBefore ||
            *nic.second > *finding.began + kReportingLag);
  });
  const auto mine =
      std::ranges::find_if(rollout.nics, [&](const auto& nic) { return own.contains(nic.first); });
  if (mine != rollout.nics.end()) {
    rollout.nics = {*mine};
  } else if (rollout.nics.size() < kMinInARollout) {
    return std::nullopt;
  }
  std::string when = rollout.since_baseline ? " since the baseline" : "";
  if (const std::optional<double> t = rollout.nics.front().second; t && finding.began) {
    when = *t < *finding.began - 1
               ? fmt::format(", {:.0f} s before this began", *finding.began - *t)
               : ", as this began";
  }
  return fmt::format("{} on {}{}", rollout.words, where(rollout, fabric), when);
}

}  // namespace

void note_settings(const DriftLog& log, const Topology& fabric, std::vector<std::string>& notes) {
  std::vector<std::string> unprobed;
  for (const DriftLog::Nic& nic : log.nics()) {
    if (nic.settings.has_no_address) unprobed.push_back(nic.settings.nic.default_name());
  }
  if (!unprobed.empty()) {
    notes.push_back(
        fmt::format("Unprobed, for want of an address: {}. Only counters and pods' traffic tell of "
                    "such a port.",
                    list_some(unprobed, 6)));
  }

  size_t noted = 0;
  for (const DriftLog::OddSetting& odd : log.odd_settings()) {
    if (!sources::is_small_mtu(log, odd, fabric) && ++noted <= kMaxNotes)
      notes.push_back(sentence_of(sources::odd_setting(log, odd, fabric)) + ".");
  }
  if (noted > kMaxNotes)
    notes.push_back(fmt::format("{} more settings are odd.", format_count(noted - kMaxNotes)));
}

void add_changes(const Evidence& evidence, const Timeline& timeline, Verdict& verdict) {
  const DriftLog& log = evidence.logs().drift;
  if (log.nics().empty() || (verdict.findings.empty() && evidence.is_live())) return;
  const Topology& fabric = *verdict.fabric;
  const std::vector<Rollout> rollouts = rollouts_in(log, timeline, fabric);
  for (size_t noted = 0; const Rollout& rollout : rollouts) {
    if (!rollout.since_baseline || ++noted > kMaxNotes) continue;
    verdict.notes.push_back(
        fmt::format("Since the baseline, {} on {}.", rollout.words, where(rollout, fabric)));
  }
  std::multimap<NodeId, const DriftLog::OddSetting*> odd_settings;
  for (const DriftLog::OddSetting& odd : log.odd_settings()) {
    if (const auto node = find_nic(fabric, log.nics()[odd.nic].settings.nic))
      odd_settings.emplace(*node, &odd);
  }

  for (Finding& finding : verdict.findings) {
    const size_t most = finding.evidence.size() + kMaxLines;
    const auto say = [&](const std::optional<std::string>& line) {
      if (line && finding.evidence.size() < most &&
          std::ranges::count(finding.evidence, *line) == 0)
        finding.evidence.push_back(*line);
    };
    const std::set<NodeId> own = nics_of(finding, fabric);
    for (const Rollout& rollout : rollouts) say(as_evidence(rollout, finding, own, fabric));
    for (const NodeId node : own) {
      for (auto [it, end] = odd_settings.equal_range(node); it != end; ++it)
        say(sentence_of(sources::odd_setting(log, *it->second, fabric)));
    }
  }
}

}  // namespace graylink::drift
