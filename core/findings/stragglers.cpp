#include "core/findings/job_cases.hpp"
#include "core/util/statistics.hpp"

namespace graylink::jobs {
namespace {

constexpr size_t kLeastRanks = 3;
constexpr size_t kLeastIntervals = 3;
constexpr double kLeastSlower = 1.25;     // its turns, against its peers'
constexpr double kLeastHeldShare = 0.15;  // of the time, beyond its peers'
constexpr double kLeastScales = 4;
constexpr double kMostConfidence = 0.99;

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

std::vector<Rank> ranks_of(const Job& job, Tick since) {
  std::vector<Rank> ranks;
  for (const JobLog::Process* process : job.processes) {
    Rank rank{process};
    std::ranges::copy_if(process->intervals, std::back_inserter(rank.intervals),
                         [&](const JobLog::Interval& it) { return it.heard >= since; });
    if (rank.intervals.size() < kLeastIntervals) continue;
    rank.turn_us = median(column(rank.intervals, &JobLog::Interval::turn_us));
    rank.held_share = median(column(rank.intervals, &JobLog::Interval::held_share));
    rank.bytes_per_s = median(column(rank.intervals, &JobLog::Interval::bytes_per_s));
    ranks.push_back(std::move(rank));
  }
  return ranks;
}

void compare(std::span<const Rank> ranks, std::vector<Straggler>& found) {
  if (ranks.size() < kLeastRanks) return;
  const Spread turns = spread_of(column(ranks, &Rank::turn_us));
  const double usual_share = median(column(ranks, &Rank::held_share));
  const auto is_slow = [&](double turn_us, double held_share) {
    return turn_us >
               std::max(kLeastSlower * turns.centre, turns.centre + kLeastScales * turns.scale) &&
           held_share > usual_share + kLeastHeldShare;
  };
  for (const Rank& rank : ranks) {
    if (!is_slow(rank.turn_us, rank.held_share)) continue;
    // Each interval is a vote, so that a stall or two names nobody.
    double lead = 0;
    for (const JobLog::Interval& it : rank.intervals)
      lead += is_slow(it.turn_us, it.held_share) ? 1 : -2;
    if (lead < kLeastIntervals) continue;
    found.push_back({.process = rank.process,
                     .peers = ranks.size() - 1,
                     .turn_us = rank.turn_us,
                     .usual_turn_us = turns.centre,
                     .held_share = std::min(rank.held_share - usual_share, 1.0),
                     .confidence = std::min(1 - std::exp2(-lead), kMostConfidence)});
  }
}

}  // namespace

// Ranks are compared only if they play one role: the same program, sending about as much. A job's
// ranks wait for each other, so a straggler sends no less than its peers.
std::vector<Straggler> find_stragglers(const Job& job, Tick since) {
  std::vector<Rank> ranks = ranks_of(job, since);
  std::ranges::stable_sort(ranks, {}, [](const Rank& rank) {
    return std::tie(rank.process->identity.program, rank.bytes_per_s);
  });
  const auto role_ends = [](const Rank& a, const Rank& b) {
    return a.process->identity.program != b.process->identity.program ||
           b.bytes_per_s > 2 * a.bytes_per_s;
  };
  std::vector<Straggler> found;
  for (auto first = ranks.begin(); first != ranks.end();) {
    auto last = std::adjacent_find(first, ranks.end(), role_ends);
    if (last != ranks.end()) ++last;
    compare({first, last}, found);
    first = last;
  }
  return found;
}

}  // namespace graylink::jobs
