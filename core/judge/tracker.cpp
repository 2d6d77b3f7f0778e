#include "core/judge/tracker.hpp"

#include <algorithm>

namespace graylink {
namespace {

// A monitor looks thousands of times a day, and a new fault in any one look is rare.
constexpr double kGainToOpen = 5;
constexpr double kSecondsToConfirm = 0.9;  // unless two windows agree at once

constexpr double kHoldSeconds = 5;
constexpr double kAbsenceHoldSeconds = 1;
// A finding that comes back this soon is held twice as long, as routers damp a flapping route.
constexpr double kRelapseSeconds = 120;
constexpr double kLongestHoldSeconds = 80;

// Loss that lasted less than this may be the first of several bursts.
constexpr double kShortestSteadySeconds = 5;

bool is_about(const Finding& a, const Finding& b) {
  const bool same_cable =
      a.suspect.is_reverse_of(b.suspect) && (a.cause == Cause::flap || b.cause == Cause::flap);
  return family_of(a.symptom) == family_of(b.symptom) && (same_cable || overlap(a, b));
}

bool is_over(const Case& c) {
  const Finding& finding = c.finding;
  if (!finding.ended || finding.cause == Cause::flap) return false;
  return finding.symptom != Symptom::loss || !finding.began ||
         *finding.ended - *finding.began >= kShortestSteadySeconds;
}

bool relocate(Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host) return true;
  const auto node = fabric.find(suspect.kind == Suspect::Kind::link ? suspect.from : suspect.name);
  if (!node) return false;
  Suspect moved = Suspect::of_node(fabric, *node);
  if (suspect.kind == Suspect::Kind::link) {
    const auto links = fabric.links_from(*node);
    const auto link = std::ranges::find_if(links, [&](LinkId id) {
      return fabric.to(id).node == fabric.find(suspect.to) &&
             (suspect.to_port.empty() || fabric.to(id).name == suspect.to_port);
    });
    if (link == links.end()) return false;
    moved = Suspect::of_link(fabric, *link);
  }
  moved.probability = suspect.probability;
  suspect = std::move(moved);
  return true;
}

}  // namespace

double Tracker::hold_for(const Finding& finding) const {
  if (finding.symptom == Symptom::absent) return kAbsenceHoldSeconds;
  double hold = kHoldSeconds;
  for (const Closed& earlier : closed_) {
    if (is_about(earlier.finding, finding)) hold = std::max(hold, 2 * earlier.hold);
  }
  return std::min(hold, kLongestHoldSeconds);
}

void Tracker::support(Entry& entry, const Case& c, double now, Changes& changes) {
  entry.last_supported = now;
  if (!c.convicts()) return;
  const Finding before = std::exchange(entry.finding, c.finding);
  Finding& finding = entry.finding;
  finding.id = before.id;
  finding.ended.reset();
  if (finding.id != 0) {
    finding.began = before.began;
    if (before.cause == Cause::flap && finding.cause == Cause::undetermined) {  // in mid-outage
      finding.cause = before.cause;
      finding.next_steps = before.next_steps;
    }
  } else if (c.agreeing > 1 || now - entry.first_seen >= kSecondsToConfirm) {
    finding.id = next_id_++;
    finding.began = finding.began.value_or(entry.first_seen);
    entry.hold = hold_for(finding);
    changes.opened.push_back(finding);
  }
}

Tracker::Changes Tracker::update(std::span<const Case> cases, double now) {
  std::erase_if(closed_,
                [&](const Closed& earlier) { return now - earlier.when > kRelapseSeconds; });
  Changes changes;
  std::vector<bool> is_matched(entries_.size());
  for (const Case& c : cases) {
    if (is_over(c)) continue;
    // Its own suspect's entry, else one that it overlaps.
    std::optional<size_t> match;
    for (size_t i = 0; i < is_matched.size(); ++i) {
      if (is_matched[i] || entries_[i].is_lost || !is_about(entries_[i].finding, c.finding))
        continue;
      if (!match || is_same(entries_[i].finding.suspect, c.finding.suspect)) match = i;
    }
    const bool is_open = match && entries_[*match].finding.id != 0;
    if (!is_open && !(c.convicts() && c.gain >= kGainToOpen &&
                      (!c.finding.ended || c.finding.symptom == Symptom::loss))) {
      changes.doubts.push_back(c.finding);
      continue;
    }
    if (match) is_matched[*match] = true;
    Entry& entry = match ? entries_[*match] : entries_.emplace_back(Entry{.first_seen = now});
    support(entry, c, now, changes);
    if (entry.finding.id == 0) changes.doubts.push_back(c.finding);
  }

  std::erase_if(entries_, [&](Entry& entry) {
    if (!entry.is_lost && now - entry.last_supported <= (entry.finding.id == 0 ? 0 : entry.hold))
      return false;
    if (entry.finding.id == 0) return true;
    entry.finding.ended = entry.last_supported;
    closed_.push_back({entry.finding, now, entry.hold});
    changes.closed.push_back(std::move(entry.finding));
    return true;
  });
  for (const Entry& entry : entries_) {
    if (entry.finding.id != 0) changes.open.push_back(entry.finding);
  }
  return changes;
}

void Tracker::move_to(const Topology& fabric) {
  for (Entry& entry : entries_) {
    entry.is_lost = !relocate(entry.finding.suspect, fabric);
    std::vector<Suspect> placed;
    for (Suspect& other : entry.finding.alternatives) {
      if (relocate(other, fabric)) placed.push_back(std::move(other));
    }
    entry.finding.alternatives = std::move(placed);
  }
}

}  // namespace graylink
