#include "core/findings/lifecycle.hpp"

#include <algorithm>

#include "core/evidence/evidence.hpp"
#include "core/evidence/parameters.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxUnmeasured = 4096;  // past that, the oldest are forgotten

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
bool is_echo_of(const Candidate& c, const Finding& open) {
  return c.is_agent && c.log_odds < kParams.lifecycle.log_odds_to_reopen &&
         open.suspect.kind == Suspect::Kind::link;
}

// In some updates, the two directions of a cable that flaps fare differently and are two
// candidates.
bool is_of_flap(const Candidate& c, const Finding& held) {
  const Suspect& cable = held.suspect;
  return held.id != 0 && held.cause == Cause::flap && same_subject(held, c.finding) &&
         (is_same(cable, c.finding.suspect) || cable.is_reverse_of(c.finding.suspect));
}

bool is_over(const Candidate& c) {
  const Finding& finding = c.finding;
  if (!finding.ended || finding.cause == Cause::flap) return false;
  return finding.symptom != Symptom::loss || !finding.began ||
         *finding.ended - *finding.began >= kParams.lifecycle.min_steady_loss_s;
}

// Two windows that agree need not wait for the next update, and nor does a direct measurement.
bool is_confirmed(const Candidate& c) {
  return (!c.search || c.agreeing > 1) && c.sampling == Sampling::ample;
}

bool relocate(Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host || suspect.id == Suspect::kOffFabric) return true;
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

// A finding that comes back soon is held twice as long, as routers damp a flapping route.
double Lifecycle::hold_for(const Finding& finding) const {
  if (finding.symptom == Symptom::absent) return kParams.lifecycle.absence_hold_s;
  double hold = kParams.lifecycle.hold_s;
  for (const Closed& earlier : closed_) {
    if (same_subject(earlier.finding, finding)) hold = std::max(hold, 2 * earlier.hold);
  }
  return std::min(hold, kParams.lifecycle.max_hold_s);
}

bool Lifecycle::may_open(const Candidate& c, double now) const {
  // The last losses of a fault that has closed linger in the longest window.
  const auto is_its_remnant = [&](const Closed& earlier) {
    return c.log_odds < kParams.lifecycle.log_odds_to_reopen &&
           ticks_in(now - earlier.when) < Evidence::kFlowWindow &&
           same_subject(earlier.finding, c.finding) && c.finding.began < earlier.finding.ended;
  };
  // A burst of loss may be over before it is sure.
  const bool is_current = !c.finding.ended || c.finding.symptom == Symptom::loss;
  return c.is_significant() && c.stands_out_among(kParams.confidence.live_searches) &&
         c.sampling != Sampling::undersampled && is_current &&
         std::ranges::none_of(closed_, is_its_remnant);
}

void Lifecycle::support(Entry& entry, const Candidate& c, double now, Changes& changes) {
  entry.last_supported = now;
  if (!c.is_significant()) return;
  if (std::exchange(entry.is_restored, false)) entry.hold = hold_for(c.finding);
  entry.is_placed = true;
  entry.is_from_flows = !c.flows.empty();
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
  } else if (is_confirmed(c) || now - entry.first_seen >= kParams.lifecycle.confirm_s) {
    finding.id = ++last_id_;
    finding.began = finding.began.value_or(entry.first_seen);
    entry.hold = hold_for(finding);
    changes.opened.push_back(finding);
  }
}

// Each candidate's entry: its own suspect's, else one that it overlaps, else one next to it.
std::vector<std::optional<size_t>> Lifecycle::match(std::span<const Candidate> candidates) const {
  std::vector<std::optional<size_t>> matches(candidates.size());
  std::vector<bool> is_taken(entries_.size());
  const auto pair_up = [&](auto fits) {
    for (size_t c = 0; c < candidates.size(); ++c) {
      for (size_t e = 0; e < entries_.size() && !matches[c] && !is_over(candidates[c]); ++e) {
        const Finding& held = entries_[e].finding;
        if (is_taken[e] || (!entries_[e].is_placed && !entries_[e].is_restored) ||
            family_of(held.symptom) != family_of(candidates[c].finding.symptom) ||
            !fits(held, candidates[c])) {
          continue;
        }
        matches[c] = e;
        is_taken[e] = true;
      }
    }
  };
  pair_up([](const Finding& held, const Candidate& c) {
    return is_same(held.suspect, c.finding.suspect);
  });
  pair_up([](const Finding& held, const Candidate& c) { return same_subject(held, c.finding); });
  pair_up([](const Finding& held, const Candidate& c) {
    return c.is_significant() && (is_part_of(held.suspect, c.finding.suspect) ||
                                  is_part_of(c.finding.suspect, held.suspect));
  });
  return matches;
}

Lifecycle::Changes Lifecycle::update(std::span<const Candidate> candidates, double now,
                                     const Survey& survey) {
  std::erase_if(closed_, [&](const Closed& earlier) {
    return now - earlier.when > kParams.lifecycle.relapse_s;
  });
  Changes changes;
  const std::vector<std::optional<size_t>> matches = match(candidates);
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& c = candidates[i];
    if (is_over(c)) continue;
    const std::optional<size_t> held = matches[i];
    const bool is_open = held && entries_[*held].finding.id != 0;
    if (is_open && is_echo_of(c, entries_[*held].finding)) continue;
    const auto is_its_cable = [&](const Entry& entry) { return is_of_flap(c, entry.finding); };
    if (!is_open && std::ranges::any_of(entries_, is_its_cable)) continue;
    // A delay shows again in the longest window, as the time before it leaves that window.
    const auto is_its_past = [&](const Entry& entry) {
      return same_subject(entry.finding, c.finding) &&
             !survey.has_news(c, entry.finding.ended.value_or(0));
    };
    if (!is_open && std::ranges::any_of(unmeasured_, is_its_past)) continue;
    if (!is_open && !may_open(c, now)) {
      changes.doubts.push_back(c.finding);
      continue;
    }

    Entry& entry = held ? entries_[*held] : entries_.emplace_back(Entry{.first_seen = now});
    support(entry, c, now, changes);
    if (entry.finding.id == 0) changes.doubts.push_back(c.finding);
  }

  follow_recovered(now, survey, changes);
  follow_unmeasured(now, survey, changes);
  close_unsupported(now, survey, changes);
  changes.unmeasured = unmeasured();
  for (const Entry& entry : entries_) {
    if (entry.finding.id == 0 || !entry.is_placed) continue;
    changes.open.push_back(entry.finding);
    if (entry.is_restored) changes.unconfirmed.push_back(entry.finding.id);
  }
  return changes;
}

std::vector<Finding> Lifecycle::unmeasured() const {
  std::vector<Finding> findings;
  for (const Entry& entry : unmeasured_) {
    if (entry.is_placed) findings.push_back(entry.finding);
  }
  return findings;
}

void Lifecycle::close_unsupported(double now, const Survey& survey, Changes& changes) {
  std::erase_if(entries_, [&](Entry& entry) {
    Finding& finding = entry.finding;
    const bool may_be_unreached = !survey.is_complete && finding.id != 0 && entry.is_from_flows;
    const bool is_held = now - entry.last_supported <= entry.hold || may_be_unreached;
    if (is_held && (entry.is_placed || entry.is_restored)) return false;
    if (finding.id == 0) return true;
    finding.ended = entry.last_supported;
    const bool is_measured =
        entry.is_placed && survey.has_measured(finding, entry.is_from_flows, entry.last_supported);
    finding.outcome = is_measured ? Finding::Outcome::recovered : Finding::Outcome::unmeasured;
    closed_.push_back({finding, now, entry.is_restored ? 0 : entry.hold});
    changes.closed.push_back(finding);
    entry.last_supported = now;
    (is_measured ? recovered_ : unmeasured_).push_back(std::move(entry));
    return true;
  });
  if (unmeasured_.size() > kMaxUnmeasured)
    unmeasured_.erase(unmeasured_.begin(), unmeasured_.end() - kMaxUnmeasured);
}

// Flows that a drain has moved keep their old paths until they are traced again. Their clean
// packets then turn out to have said nothing of the link.
void Lifecycle::follow_recovered(double now, const Survey& survey, Changes& changes) {
  std::erase_if(recovered_, [&](Entry& entry) {
    const auto is_it = [&](const Finding& other) { return same_subject(entry.finding, other); };
    if (!entry.is_placed || !entry.is_from_flows || std::ranges::any_of(changes.opened, is_it) ||
        now - entry.last_supported > kParams.lifecycle.relapse_s)
      return true;
    if (!survey.is_bypassed(entry.finding)) return false;
    entry.finding.outcome = Finding::Outcome::unmeasured;
    entry.last_supported = now;
    changes.closed.push_back(entry.finding);
    unmeasured_.push_back(std::move(entry));
    return true;
  });
}

// A fault that is still there takes a while to show again, and is then a new finding.
void Lifecycle::follow_unmeasured(double now, const Survey& survey, Changes& changes) {
  std::erase_if(unmeasured_, [&](Entry& entry) {
    Finding& finding = entry.finding;
    const auto is_it = [&](const Finding& other) { return same_subject(finding, other); };
    if (std::ranges::any_of(changes.opened, is_it)) return true;
    if (!entry.is_placed || !survey.is_complete || std::ranges::any_of(changes.doubts, is_it) ||
        !survey.has_measured(finding, entry.is_from_flows, finding.ended.value_or(0)) ||
        (entry.is_from_flows && survey.is_bypassed(finding)))
      entry.last_supported = now;
    if (now - entry.last_supported <= kParams.lifecycle.hold_s) return false;
    finding.outcome = Finding::Outcome::recovered;
    changes.closed.push_back(std::move(finding));
    return true;
  });
}

void Lifecycle::restore(uint64_t last_id, std::span<const Finding> findings, double now) {
  std::vector<Finding> earlier;
  for (Finding finding : findings) {
    if (finding.outcome == Finding::Outcome::open) {
      earlier.push_back(std::move(finding));
      continue;
    }
    finding.ended = now;
    unmeasured_.push_back(restored(std::move(finding), now));
  }
  last_id_ = last_id;
  for (Entry& entry : entries_) {
    if (entry.finding.id == 0) continue;
    const auto same = std::ranges::find_if(
        earlier, [&](const Finding& it) { return same_subject(it, entry.finding); });
    entry.finding.id = same == earlier.end() ? ++last_id_ : same->id;
    if (same != earlier.end()) earlier.erase(same);
  }
  std::erase_if(entries_, [](const Entry& entry) { return entry.finding.id == 0; });
  for (Finding& finding : earlier) entries_.push_back(restored(std::move(finding), now));
}

Lifecycle::Entry Lifecycle::restored(Finding finding, double now) {
  // Whether a host is still absent is known at once.
  const double hold = finding.symptom == Symptom::absent ? 0 : kParams.lifecycle.restart_hold_s;
  const bool is_from_flows =
      finding.added_delay_us || finding.cause == Cause::silent_drop ||
      (finding.symptom == Symptom::loss && finding.cause == Cause::undetermined);
  return {.finding = std::move(finding),
          .last_supported = now,
          .hold = hold,
          .is_placed = false,
          .is_restored = true,
          .is_from_flows = is_from_flows};
}

void Lifecycle::move_to(const Topology& fabric) {
  const auto move = [&](Entry& entry) {
    entry.is_placed = relocate(entry.finding.suspect, fabric);
    if (!entry.is_placed && entry.is_restored) return;  // the fabric may yet be discovered
    std::vector<Suspect> placed;
    for (Suspect& other : entry.finding.alternatives) {
      if (relocate(other, fabric)) placed.push_back(std::move(other));
    }
    entry.finding.alternatives = std::move(placed);
  };
  std::ranges::for_each(entries_, move);
  std::ranges::for_each(unmeasured_, move);
  std::ranges::for_each(recovered_, move);
}

}  // namespace graylink
