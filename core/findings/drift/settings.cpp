// The odd one out among the NICs' settings, and the changes that came before a finding.
#include <algorithm>
#include <bit>
#include <set>

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/findings/counters/clues.hpp"
#include "core/findings/drift/review.hpp"
#include "core/util/text.hpp"

namespace graylink::drift {
namespace {

using Change = DriftLog::Change;

constexpr size_t kMostNotes = 8;
constexpr size_t kMostLines = 4;         // for each finding
constexpr double kShortlyBefore = 3600;  // long enough for the reboot that an upgrade takes
constexpr double kReportingLag = 30;     // so a change may be told after what it caused
constexpr size_t kLeastInARollout = 3;

// The RDMA MTU that an interface's allows: a power of two, with room for the headers.
uint32_t rdma_mtu(std::string_view interface_mtu) {
  constexpr uint32_t kHeaderBytes = 96;
  uint32_t bytes = 0;
  if (!absl::SimpleAtoi({interface_mtu.data(), interface_mtu.size()}, &bytes)) return 0;
  return bytes <= kHeaderBytes ? 0 : std::min(std::bit_floor(bytes - kHeaderBytes), 4096U);
}

std::string name_on(const Topology& fabric, const NicIdentity& nic) {
  const auto node = find_nic(fabric, nic);
  return node ? fabric.node(*node).name : nic.default_name();
}

std::string describe(const DriftLog::Oddity& odd, const Settings& settings,
                     const Topology& fabric) {
  return fmt::format("{} has {} {}, where {} of its siblings have {}",
                     name_on(fabric, settings.nic), odd.key, settings.values.at(odd.key),
                     format_count(odd.siblings), odd.usual);
}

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
  } else if (rollout.nics.size() < kLeastInARollout) {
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

std::optional<NodeId> find_nic(const Topology& fabric, const NicIdentity& nic) {
  const auto node = fabric.find(nic.default_name());
  if (node) return fabric.node(*node).is_nic() ? node : std::nullopt;
  // A port with no address could be taken for its host's only declared NIC.
  const auto match = fabric.match(nic);
  const bool is_guess = match && nic.ip.empty() && !fabric.node(*match).addresses.empty() &&
                        (nic.guid.empty() || fabric.node(*match).guid != nic.guid);
  return is_guess ? std::nullopt : match;
}

void add_settings(const Evidence& evidence, const Topology& fabric, std::vector<Finding>& clues,
                  std::vector<std::string>& notes) {
  const DriftLog& log = evidence.logs().drift;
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
  for (const DriftLog::Oddity& odd : log.oddities()) {
    const Settings& settings = log.nics()[odd.nic].settings;
    const bool is_small = odd.key == "mtu" && !settings.has_no_address &&
                          rdma_mtu(settings.values.at(odd.key)) < rdma_mtu(odd.usual);
    const auto node = is_small ? find_nic(fabric, settings.nic) : std::nullopt;
    if (!node) {
      if (++noted <= kMostNotes) notes.push_back(describe(odd, settings, fabric) + ".");
      continue;
    }
    Finding& clue = clues.emplace_back();
    clue.suspect = Suspect::of_node(fabric, *node);
    clue.symptom = Symptom::bandwidth;
    clue.cause = Cause::small_mtu;
    clue.confidence = clue.suspect.probability = clues::kSure;
    clue.evidence.push_back(describe(odd, settings, fabric));
  }
  if (noted > kMostNotes)
    notes.push_back(fmt::format("{} more settings are odd.", format_count(noted - kMostNotes)));
}

void explain(const Evidence& evidence, const Timeline& timeline, Verdict& verdict) {
  const DriftLog& log = evidence.logs().drift;
  if (log.nics().empty() || (verdict.findings.empty() && evidence.is_live())) return;
  const Topology& fabric = *verdict.fabric;
  const std::vector<Rollout> rollouts = rollouts_in(log, timeline, fabric);
  for (size_t noted = 0; const Rollout& rollout : rollouts) {
    if (!rollout.since_baseline || ++noted > kMostNotes) continue;
    verdict.notes.push_back(
        fmt::format("Since the baseline, {} on {}.", rollout.words, where(rollout, fabric)));
  }
  std::multimap<NodeId, const DriftLog::Oddity*> oddities;
  for (const DriftLog::Oddity& odd : log.oddities()) {
    if (const auto node = find_nic(fabric, log.nics()[odd.nic].settings.nic))
      oddities.emplace(*node, &odd);
  }

  for (Finding& finding : verdict.findings) {
    const size_t most = finding.evidence.size() + kMostLines;
    const auto say = [&](const std::optional<std::string>& line) {
      if (line && finding.evidence.size() < most &&
          std::ranges::count(finding.evidence, *line) == 0)
        finding.evidence.push_back(*line);
    };
    const std::set<NodeId> own = nics_of(finding, fabric);
    for (const Rollout& rollout : rollouts) say(as_evidence(rollout, finding, own, fabric));
    for (const NodeId node : own) {
      for (auto [it, end] = oddities.equal_range(node); it != end; ++it)
        say(describe(*it->second, log.nics()[it->second->nic].settings, fabric));
    }
  }
}

}  // namespace graylink::drift
