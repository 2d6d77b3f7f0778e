#include <algorithm>
#include <map>

#include "core/evidence/parameters.hpp"
#include "core/findings/passes/passes.hpp"

namespace graylink::passes {
namespace {

// Candidates of one kind compete for the same flows. Capacity shows in a measure of its own.
using SymptomKind = std::pair<Family, bool>;

SymptomKind kind_of(const Candidate& c) {
  return {c.family(), c.finding.symptom == Symptom::rate};
}

// One search does not find a fault twice, and a queue that comes and goes makes no fixed delay.
bool may_explain(const Candidate& better, const Candidate& c) {
  return better.search != c.search && kind_of(better) == kind_of(c) &&
         (c.pattern != Pattern::fixed_delay || better.queueing == Queueing::stands_out);
}

size_t shared_flows(const Candidate& a, const Candidate& b) {
  return std::ranges::count_if(
      a.flows, [&](uint32_t flow) { return std::ranges::binary_search(b.flows, flow); });
}

// Where round trips cannot tell a cable's directions apart, either may come first.
bool name_one_place(const Finding& a, const Finding& b) {
  return is_same(a.suspect, b.suspect) ||
         (a.suspect.is_reverse_of(b.suspect) && !a.direction_is_known() && !b.direction_is_known());
}

// Whether some other search explains the flows of a switch better, by several smaller faults.
bool is_outdone_by_parts(const Candidate& whole, std::span<const Candidate> candidates) {
  if (whole.is_link() || whole.flows.empty()) return false;
  std::map<std::optional<SearchId>, double> gains;
  return std::ranges::any_of(candidates, [&](const Candidate& part) {
    const bool is_part = part.search != whole.search && part.is_link() &&
                         part.family() == whole.family() && part.is_queue() == whole.is_queue() &&
                         !part.flows.empty() &&
                         static_cast<double>(shared_flows(part, whole)) >=
                             kParams.causes.shared_flows * static_cast<double>(part.flows.size());
    return is_part && (gains[part.search] += part.log_odds) > whole.log_odds;
  });
}

}  // namespace

void split_black_holes(Candidates& candidates, const Context& /*context*/) {
  for (Candidate& c : candidates) {
    if (c.pattern == Pattern::black_hole && is_outdone_by_parts(c, candidates)) c.log_odds = 0;
  }
}

void merge_windows(Candidates& candidates, const Context& /*context*/) {
  std::ranges::stable_sort(candidates, std::greater(), [](const Candidate& c) {
    // A slow link also makes packets queue, and its rate explains both.
    const bool is_slowed = c.finding.symptom == Symptom::delay && c.finding.large_packets;
    return std::pair(c.is_significant(), is_slowed ? 2 * c.log_odds : c.log_odds);
  });
  Candidates kept;
  absl::flat_hash_map<std::pair<SymptomKind, uint32_t>, size_t> claimed;  // flows, and by whom
  for (Candidate& c : candidates) {
    const auto same = std::ranges::find_if(kept, [&](const Candidate& better) {
      return may_explain(better, c) && overlap(better.finding, c.finding);
    });
    if (same != kept.end()) {
      if (!c.is_significant() || !name_one_place(same->finding, c.finding)) continue;
      ++same->agreeing;
      // A queue may stand still for a moment, so the longer window tells it from a steady delay.
      if (c.pattern == Pattern::queue && same->pattern == Pattern::steady_delay &&
          !same->finding.large_packets && c.round_trips > same->round_trips) {
        same->pattern = c.pattern;
        same->queueing = c.queueing;
        same->facts = c.facts;
        same->finding.added_delay_us = c.finding.added_delay_us;
      }
      if (c.sampling == Sampling::ample && same->sampling == Sampling::undersampled &&
          c.finding.large_packets == same->finding.large_packets)
        same->sampling = Sampling::ample;
      continue;
    }
    const auto shared = std::ranges::count_if(c.flows, [&](uint32_t flow) {
      const auto claim = claimed.find({kind_of(c), flow});
      return claim != claimed.end() && may_explain(kept[claim->second], c);
    });
    // Round trips cross a cable both ways, so its two directions go down on the same flows.
    const auto is_way_back = [&](const Candidate& better) {
      return c.pattern == Pattern::outage && better.pattern == Pattern::outage &&
             c.is_significant() && better.finding.suspect.is_reverse_of(c.finding.suspect);
    };
    if (shared > 0 && std::ranges::none_of(kept, is_way_back) &&
        static_cast<double>(shared) >=
            kParams.causes.shared_flows * static_cast<double>(c.flows.size()))
      continue;
    for (const uint32_t flow : c.flows) claimed.try_emplace({kind_of(c), flow}, kept.size());
    kept.push_back(std::move(c));
  }
  candidates = std::move(kept);
}

void correct_for_windows(Candidates& candidates, const Context& context) {
  if (context.short_windows == 0) return;
  for (Candidate& c : candidates) {
    if (!c.search || c.flows.empty()) continue;
    // A few losses that only one short window shows could have fallen in any of them.
    const bool is_of_one_window = c.agreeing == 1 && c.search->model == SearchId::Model::loss &&
                                  c.search->window != SearchId::kWhole;
    if (is_of_one_window) c.divide_odds(2 * static_cast<double>(context.short_windows));
    c.divide_odds(1 + (kParams.confidence.best_window_odds - 1) * c.finding.confidence);
  }
}

}  // namespace graylink::passes
