#include "core/evidence/window.hpp"

#include <algorithm>
#include <ranges>

#include "core/evidence/parallel.hpp"
#include "core/evidence/parameters.hpp"

namespace graylink {
namespace {

constexpr size_t kLookAhead = 6;

struct Activity {
  bool reported = false;  // it sent probes of its own
  double asked = 0;
  double unanswered = 0;
};

}  // namespace

Window::Window(const Evidence& evidence, const Timeline& timeline, const FlowTable& table, Tick end)
    : evidence_(evidence),
      timeline_(timeline),
      table_(table),
      span_{end, end},
      tallies_(table.flows.size()),
      is_excused_(table.flows.size()) {}

Window& Window::widen(Tick begin) {
  if (begin >= span_.begin) return *this;
  const auto flows = static_cast<uint32_t>(tallies_.size());
  const uint32_t split = is_worth_a_thread(table_) ? flows / 2 : flows;
  auto rest = in_parallel(table_, [&] { take_in(begin, split, flows); });
  take_in(begin, 0, split);
  rest.get();
  span_.begin = begin;
  excuse_silent_agents();
  return *this;
}

void Window::take_in(Tick begin, uint32_t first_flow, uint32_t end_flow) {
  const auto is_wanted = [&](size_t id) {
    return id < table_.places.size() && table_.places[id] >= first_flow &&
           table_.places[id] < end_flow;
  };
  const size_t wanted = std::min<size_t>(10, (timeline_.span.end - begin) / kTicksPerSecond + 2);
  for (size_t id = 0; first_flow < end_flow && id < table_.places.size(); ++id) {
    // Each series has an allocation of its own, so waiting for memory is most of the work.
    if (is_wanted(id + kLookAhead)) {
      const auto ahead = evidence_.flows()[id + kLookAhead].series.slices();
      for (const auto& slice : ahead.last(std::min(ahead.size(), wanted)))
        __builtin_prefetch(&slice.first);
    }
    if (!is_wanted(id)) continue;
    const Evidence::Flow& raw = evidence_.flows()[id];
    const Timeline::Shift& shift = timeline_.shifts[raw.key.src];
    Tally& tally = tallies_[table_.places[id]][size_class(raw.key.size)];
    for (const Slice<Tally>& slice : std::views::reverse(raw.series.slices())) {
      const Tick middle = shift(slice.middle());
      if (middle < begin && shift.step == 0) break;
      if (middle >= begin && middle < span_.begin) tally.add(slice.sum);
    }
  }
}

Window& Window::widen_pro_rata(Tick begin) {
  for (uint32_t id = 0; id < tallies_.size(); ++id) {
    for (const size_t size : {kSmall, kLarge}) {
      for_each_slice(id, size, [&](TimeSpan span, const Tally& tally) {
        const Tick shared = std::min(span.end, span_.begin) - std::max(span.begin, begin);
        if (2 * shared < std::min(span.length(), span_.begin - begin)) return;
        tallies_[id][size].add(
            tally.part(static_cast<float>(shared) / static_cast<float>(span.length())));
      });
    }
  }
  span_.begin = begin;
  excuse_silent_agents();
  return *this;
}

// A dead cable leaves its host's agent reporting that all its own probes are lost. An agent that
// reports nothing is the likelier reason why others get no answer.
void Window::excuse_silent_agents() {
  std::vector<Activity> hosts(table_.hosts.size());
  for (size_t id = 0; id < tallies_.size(); ++id) {
    const Flow& flow = table_.flows[id];
    const auto& [small, large] = tallies_[id];
    if (!flow.is_probe() || (small.empty() && large.empty())) continue;
    hosts[table_.host_of[flow.src]].reported = true;
    Activity& responder = hosts[table_.host_of[flow.dst]];
    responder.asked += small.sent + large.sent;
    responder.unanswered += small.lost + large.lost;
  }

  const auto answering = std::ranges::count_if(table_.hosts, &Host::answers);
  const auto probing =
      std::ranges::count_if(table_.hosts, [](const Host& h) { return h.answers && h.probes; });
  const bool all_should_probe =
      static_cast<double>(probing) >= kParams.hosts.probing_share * static_cast<double>(answering);
  std::vector<bool> is_away(hosts.size());
  silent_hosts_.clear();
  for (uint32_t host = 0; host < hosts.size(); ++host) {
    const Activity& activity = hosts[host];
    if (activity.reported || activity.unanswered == 0) continue;
    const bool mostly_unanswered = activity.unanswered > activity.asked / 2;
    is_away[host] = table_.hosts[host].probes || (all_should_probe && mostly_unanswered);
    if (is_away[host] && mostly_unanswered && activity.unanswered >= kParams.hosts.min_unanswered) {
      silent_hosts_.push_back(host);
    }
  }
  is_excused_.assign(tallies_.size(), false);
  if (std::ranges::count(is_away, true) == 0) return;
  for (size_t id = 0; id < tallies_.size(); ++id) {
    const Flow& flow = table_.flows[id];
    is_excused_[id] = flow.loses_both_ways() && is_away[table_.host_of[flow.dst]];
  }
}

}  // namespace graylink
