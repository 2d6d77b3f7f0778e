#include <algorithm>
#include <cmath>

#include "core/evidence/parameters.hpp"
#include "core/findings/job_map.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/statistics.hpp"

namespace graylink::sources {
namespace {

constexpr Tick kStragglerWindow = 15 * kTicksPerSecond;

struct Rank {
  const JobLog::Process* process = nullptr;
  std::vector<JobLog::Interval> intervals;
  double turn_us = 0;
  double held_share = 0;
  double bytes_per_s = 0;
};

template <class Range, class Member>
std::vector<double> column(const Range& rows, Member member) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const auto& row : rows) values.push_back(row.*member);
  return values;
}

std::vector<Rank> ranks_of(const jobs::Job& job, Tick since) {
  std::vector<Rank> ranks;
  for (const JobLog::Process* process : job.processes) {
    Rank rank{process};
    std::ranges::copy_if(process->intervals, std::back_inserter(rank.intervals),
                         [&](const JobLog::Interval& it) { return it.heard >= since; });
    if (rank.intervals.size() < kParams.jobs.min_intervals) continue;
    rank.turn_us = median(column(rank.intervals, &JobLog::Interval::turn_us));
    rank.held_share = median(column(rank.intervals, &JobLog::Interval::held_share));
    rank.bytes_per_s = median(column(rank.intervals, &JobLog::Interval::bytes_per_s));
    ranks.push_back(std::move(rank));
  }
  return ranks;
}

struct SlowRank {
  const JobLog::Process* process = nullptr;
  fact::Straggler measured;
  double posterior = 0;
};

void compare_ranks(std::span<const Rank> ranks, std::vector<SlowRank>& slow) {
  const auto& p = kParams.jobs;
  if (ranks.size() < p.min_ranks) return;
  const Spread turns = spread_of(column(ranks, &Rank::turn_us));
  const double usual_share = median(column(ranks, &Rank::held_share));
  const auto is_slow = [&](double turn_us, double held_share) {
    return turn_us > std::max(p.straggler_ratio * turns.centre,
                              turns.centre + p.straggler_scales * turns.scale) &&
           held_share > usual_share + p.min_held_share;
  };
  for (const Rank& rank : ranks) {
    if (!is_slow(rank.turn_us, rank.held_share)) continue;
    // A slow interval doubles the odds and a normal one quarters them, so a stall names nobody.
    double log2_odds = 0;
    for (const JobLog::Interval& it : rank.intervals)
      log2_odds += is_slow(it.turn_us, it.held_share) ? 1 : -2;
    if (log2_odds < static_cast<double>(p.min_intervals)) continue;
    slow.push_back({rank.process,
                    {rank.process->identity, ranks.size() - 1, rank.turn_us, turns.centre,
                     std::min(rank.held_share - usual_share, 1.0)},
                    std::min(1 / (1 + std::exp2(-log2_odds)),
                             posterior_after(kParams.confidence.conclusive))});
  }
}

// Ranks are compared only if they play one role: the same program, sending about as much. A job's
// ranks wait for each other, so a straggler sends no less than its peers.
std::vector<SlowRank> find_stragglers(const jobs::Job& job, Tick since) {
  std::vector<Rank> ranks = ranks_of(job, since);
  std::ranges::stable_sort(ranks, {}, [](const Rank& rank) {
    return std::tie(rank.process->identity.program, rank.bytes_per_s);
  });
  const auto role_ends = [](const Rank& a, const Rank& b) {
    return a.process->identity.program != b.process->identity.program ||
           b.bytes_per_s > 2 * a.bytes_per_s;
  };
  std::vector<SlowRank> found;
  for (auto first = ranks.begin(); first != ranks.end();) {
    auto last = std::adjacent_find(first, ranks.end(), role_ends);
    if (last != ranks.end()) ++last;
    compare_ranks({first, last}, found);
    first = last;
  }
  return found;
}

}  // namespace

void add_stragglers(const Evidence& evidence, const FlowTable& table, Candidates& found) {
  const Tick since = evidence.is_live() ? evidence.now() - kStragglerWindow : 0;
  for (jobs::Job& job : jobs::list_jobs(evidence)) {
    const std::vector<SlowRank> ranks = find_stragglers(job, since);
    if (!ranks.empty()) jobs::place({&job, 1}, evidence, table);
    for (const SlowRank& rank : ranks) {
      const Suspect host = Suspect::of_host(jobs::host_of(job, *rank.process, table));
      auto c = std::ranges::find_if(found, [&](const Candidate& it) {
        return it.finding.symptom == Symptom::straggler && is_same(it.finding.suspect, host);
      });
      if (c == found.end()) {
        c = found.insert(
            c, direct_candidate({host}, Symptom::straggler, Cause::slow_host, rank.posterior, {}));
      }
      c->facts.emplace_back(rank.measured);
      c->finding.jobs.push_back(jobs::impact_of(rank.process->identity));
    }
  }
}

}  // namespace graylink::sources
