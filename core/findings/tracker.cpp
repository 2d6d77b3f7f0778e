#include "core/findings/tracker.hpp"

#include <algorithm>

namespace graylink {
namespace {

// A monitor looks thousands of times a day, and a new fault in any one look is rare.
constexpr double kGainToOpen = 5;
// Among so many looks, three chance losses on one link reach that.
constexpr double kGainToOpenLoss = 10;
constexpr double kGainToReopen = 40;
constexpr double kTraceSeconds = 30;
// Two windows that agree need not wait, unless a NIC's probes to itself may yet show the same loss.
constexpr double kSecondsToConfirm = 0.9;

constexpr double kHoldSeconds = 5;
constexpr double kAbsenceHoldSeconds = 1;
// A finding that comes back this soon is held twice as long, as routers damp a flapping route.
constexpr double kRelapseSeconds = 120;
constexpr double kLongestHoldSeconds = 80;

// Loss that lasted less than this may be the first of several bursts.
constexpr double kShortestSteadySeconds = 5;

bool same_subject(const Finding& a, const Finding& b) {
  const bool same_cable =
      a.suspect.is_reverse_of(b.suspect) && (a.cause == Cause::flap || b.cause == Cause::flap);
  return family_of(a.symptom) == family_of(b.symptom) && (same_cable || overlap(a, b));
}

// As the evidence grows, a link's fault may turn out to be its switch's, its NIC's or its host's,
// or the reverse.
bool is_part_of(const Suspect& link, const Suspect& node) {
  const auto is_at = [&](const std::string& end) {
    return end == node.name ||
           (node.kind == Suspect::Kind::host && end.starts_with(node.name + '/'));
  };
  return link.kind == Suspect::Kind::link && node.kind != Suspect::Kind::link &&
         (is_at(link.from) || is_at(link.to));
}

// A host and its peers report at different moments, so a fault that has left its cable lingers in
// the probes that it answers.
bool is_echo_of(const Case& c, const Finding& open) {
  return c.of_agent && c.gain < kGainToReopen && open.suspect.kind == Suspect::Kind::link;
}

// In some looks, the two directions of a cable that flaps fare differently and are two cases.
bool is_of_flap(const Case& c, const Finding& held) {
  const Suspect& cable = held.suspect;
  return held.id != 0 && held.cause == Cause::flap && same_subject(held, c.finding) &&
         (is_same(cable, c.finding.suspect) || cable.is_reverse_of(c.finding.suspect));
}

bool is_over(const Case& c) {
  const Finding& finding = c.finding;
  if (!finding.ended || finding.cause == Cause::flap) return false;
  return finding.symptom != Symptom::loss || !finding.began ||
         *finding.ended - *finding.began >= kShortestSteadySeconds;
}

// A burst of loss may be over before it is sure.
bool may_open(const Case& c) {
  const bool is_loss = c.finding.symptom == Symptom::loss;
  return c.convicts() && c.gain >= (is_loss ? kGainToOpenLoss : kGainToOpen) && !c.is_glimpsed &&
         (is_loss || !c.finding.ended);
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
    if (same_subject(earlier.finding, finding)) hold = std::max(hold, 2 * earlier.hold);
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
    if (before.cause == Cause::flap && finding.suspect.is_reverse_of(before.suspect)) {
      finding.suspect = before.suspect;  // the same cable, so it keeps its name
      finding.alternatives = before.alternatives;
    }
  } else if ((c.agreeing > 1 && !c.may_be_nic) || now - entry.first_seen >= kSecondsToConfirm) {
    finding.id = next_id_++;
    finding.began = finding.began.value_or(entry.first_seen);
    entry.hold = hold_for(finding);
    changes.opened.push_back(finding);
  }
}

// Each case's entry: its own suspect's, else one that it overlaps, else one next to it.
std::vector<std::optional<size_t>> Tracker::match(std::span<const Case> cases) const {
  std::vector<std::optional<size_t>> matches(cases.size());
  std::vector<bool> is_taken(entries_.size());
  const auto pair_up = [&](auto fits) {
    for (size_t c = 0; c < cases.size(); ++c) {
      for (size_t e = 0; e < entries_.size() && !matches[c] && !is_over(cases[c]); ++e) {
        const Finding& held = entries_[e].finding;
        if (is_taken[e] || entries_[e].is_lost ||
            family_of(held.symptom) != family_of(cases[c].finding.symptom) ||
            !fits(held, cases[c])) {
          continue;
        }
        matches[c] = e;
        is_taken[e] = true;
      }
    }
  };
  pair_up(
      [](const Finding& held, const Case& c) { return is_same(held.suspect, c.finding.suspect); });
  pair_up([](const Finding& held, const Case& c) { return same_subject(held, c.finding); });
  pair_up([](const Finding& held, const Case& c) {
    return c.convicts() && (is_part_of(held.suspect, c.finding.suspect) ||
                            is_part_of(c.finding.suspect, held.suspect));
  });
  return matches;
}

Tracker::Changes Tracker::update(std::span<const Case> cases, double now) {
  std::erase_if(closed_,
                [&](const Closed& earlier) { return now - earlier.when > kRelapseSeconds; });
  Changes changes;
  const std::vector<std::optional<size_t>> matches = match(cases);
  for (size_t i = 0; i < cases.size(); ++i) {
    const Case& c = cases[i];
    if (is_over(c)) continue;
    const std::optional<size_t> held = matches[i];
    const bool is_open = held && entries_[*held].finding.id != 0;
    if (is_open && is_echo_of(c, entries_[*held].finding)) continue;
    const auto is_its_cable = [&](const Entry& entry) { return is_of_flap(c, entry.finding); };
    if (!is_open && std::ranges::any_of(entries_, is_its_cable)) continue;
    // The last losses of a fault that has closed linger in the longest window.
    const auto is_its_trace = [&](const Closed& earlier) {
      return c.gain < kGainToReopen && now - earlier.when < kTraceSeconds &&
             same_subject(earlier.finding, c.finding) && c.finding.began < earlier.finding.ended;
    };
    if (!is_open && (!may_open(c) || std::ranges::any_of(closed_, is_its_trace))) {
      changes.doubts.push_back(c.finding);
      continue;
    }

    Entry& entry = held ? entries_[*held] : entries_.emplace_back(Entry{.first_seen = now});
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
