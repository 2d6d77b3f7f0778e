#include "core/inference/episodes.hpp"

#include <algorithm>
#include <map>

#include "core/evidence/parameters.hpp"
#include "core/inference/densities.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr size_t kMaxEpisodes = 32;

// A time at which one flow did worse than it usually does.
struct Mark {
  TimeSpan span;
  uint32_t flow = 0;
  double packets = 0;
};

struct Marks {
  std::vector<Mark> slow;
  std::vector<Mark> lossy;
};

void add_marks(const Window& whole, uint32_t flow, size_t size, Marks& marks) {
  const Tally& usual = whole[flow][size];
  Mark run{.flow = flow};
  const auto end_run = [&] {
    if (run.packets >= kParams.episodes.min_round_trips &&
        run.span.length() >= ticks_in(kParams.episodes.min_s))
      marks.slow.push_back(run);
    run.packets = 0;
  };
  whole.for_each_slice(flow, size, [&](TimeSpan span, const Tally& tally) {
    if (tally.lost * usual.sent > kParams.episodes.loss_over_usual * usual.lost * tally.sent)
      marks.lossy.push_back({span, flow, tally.lost});
    if (tally.is_slower_than(usual)) {
      run.span = {run.packets == 0 ? span.begin : run.span.begin, span.end};
      run.packets += tally.timed;
    } else if (tally.timed > 0) {
      end_run();
    }
  });
  end_run();
}

double weight_of(std::span<const Mark> marks) {
  double weight = 0;
  for (const Mark& mark : marks) weight += std::min(mark.packets, kParams.episodes.max_weight);
  return weight;
}

// Every flow is slow for all of an episode, but loses its packets at moments of its own.
Episode episode_of(std::span<const Mark> marks, bool is_slow) {
  Episode episode{.is_slow = is_slow};
  std::vector<double> begins;
  std::vector<double> ends;
  for (const Mark& mark : marks) {
    begins.push_back(mark.span.begin);
    ends.push_back(mark.span.end);
    episode.flows.push_back(mark.flow);
  }
  episode.span = {static_cast<Tick>(is_slow ? median(begins) : begins.front()),
                  static_cast<Tick>(is_slow ? median(ends) : std::ranges::max(ends))};
  std::ranges::sort(episode.flows);
  episode.flows.erase(std::ranges::unique(episode.flows).begin(), episode.flows.end());
  return episode;
}

// Of the marks over one link, in order: the bunches that its other marks make improbable.
void add_bunches(std::span<const Mark> marks, bool is_slow, Tick length,
                 std::vector<Episode>& episodes) {
  const Tick gap = ticks_in(kParams.episodes.max_gap_s);
  const double all = weight_of(marks);
  while (!marks.empty()) {
    size_t count = 1;
    while (count < marks.size() && marks[count].span.begin <= marks[count - 1].span.begin + gap)
      ++count;
    const double weight = weight_of(marks.first(count));
    const Tick spread = marks[count - 1].span.begin - marks.front().span.begin + gap;
    const double log_odds = poisson_gain(weight, (all - weight + 1) * spread / (length + gap));
    if (log_odds >= kParams.episodes.log_odds)
      episodes.emplace_back(episode_of(marks.first(count), is_slow)).log_odds = log_odds;
    marks = marks.subspan(count);
  }
}

void add_episodes(const Window& whole, std::vector<Mark> marks, bool is_slow,
                  std::vector<Episode>& episodes) {
  std::ranges::stable_sort(marks, {}, [](const Mark& mark) { return mark.span.begin; });
  std::map<GroupId, std::vector<Mark>> by_group;
  for (const Mark& mark : marks) {
    const Flow& flow = whole.table().flows[mark.flow];
    for (const Route* route : {&flow.forward, &flow.back}) {
      for (const GroupId group : *route) by_group[group].push_back(mark);
    }
  }
  for (const auto& [group, own] : by_group)
    add_bunches(own, is_slow, whole.span().length(), episodes);
}

bool are_of_one_time(const Episode& a, const Episode& b) {
  const Tick shared = std::min(a.span.end, b.span.end) - std::max(a.span.begin, b.span.begin);
  return shared > 0.7 * std::max(a.span.length(), b.span.length());
}

}  // namespace

TimeSpan Episode::inner_span() const {
  const Tick margin =
      is_slow ? std::min(ticks_in(kParams.episodes.margin_s), span.length() / 4) : 0;
  return {span.begin + margin, span.end - margin};
}

std::vector<Episode> find_episodes(const Window& whole) {
  Marks marks;
  for (uint32_t flow = 0; flow < whole.table().flows.size(); ++flow) {
    for (const size_t size : {kSmall, kLarge}) {
      if (!whole[flow][size].empty()) add_marks(whole, flow, size, marks);
    }
  }
  std::vector<Episode> all;
  add_episodes(whole, std::move(marks.slow), true, all);
  add_episodes(whole, std::move(marks.lossy), false, all);
  std::ranges::stable_sort(all, std::greater(), &Episode::log_odds);

  std::vector<Episode> distinct;
  for (Episode& episode : all) {
    const auto repeats = [&](const Episode& other) {
      return other.is_slow == episode.is_slow && are_of_one_time(other, episode);
    };
    if (distinct.size() < kMaxEpisodes && std::ranges::none_of(distinct, repeats))
      distinct.push_back(std::move(episode));
  }
  return distinct;
}

}  // namespace graylink::inference
