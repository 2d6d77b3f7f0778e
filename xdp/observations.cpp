#include "xdp/observations.hpp"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink::xdp {
namespace {

// One flow as one capture saw it.
struct View {
  const Traffic* traffic = nullptr;
  const FlowSummary* flow = nullptr;
  Side side = Side::unknown;

  const FlowCounts& counts() const { return flow->counts; }
  uint64_t span() const { return counts().requests + counts().missed; }
};

uint64_t minus(uint64_t a, uint64_t b) {
  return a > b ? a - b : 0;
}

// How many sequence numbers both views span. A view that went all the way round spans them all.
uint64_t overlap(const View& a, const View& b) {
  const auto from = [](const View& x, const View& y) {
    const uint64_t start = (y.flow->first_psn - x.flow->first_psn) & 0xffffff;
    return std::min(minus(x.span(), start), y.span());
  };
  return std::max(from(a, b), from(b, a));
}

// If TTLs do not show it, the capture with the longer round trip is the one at the requester.
void rank_unknown_sides(std::vector<View>& views) {
  const auto trip = [](const View* view) { return view->flow->timing.round_trips().least; };
  std::vector<View*> timed;
  for (View& view : views) {
    if (view.flow->timing.round_trips().count > 0) timed.push_back(&view);
  }
  if (timed.size() < 2) return;
  const auto [quickest, slowest] = std::ranges::minmax(timed, {}, trip);
  if (trip(slowest) <= 1.5 * trip(quickest) || overlap(*slowest, *quickest) == 0) return;
  if (slowest->side == Side::unknown) slowest->side = Side::requester;
  if (quickest->side == Side::unknown) quickest->side = Side::responder;
}

// Of the views that saw the same packets, keeps the most informative. Views of different packets,
// such as the files of a rotating capture, are all kept.
std::vector<View> distinct_views(std::vector<View> views) {
  std::ranges::stable_sort(views, std::greater(), [](const View& view) {
    return std::tuple(view.flow->answered, view.side == Side::requester,
                      view.side == Side::responder, view.span());
  });
  std::vector<View> distinct;
  for (const View& view : views) {
    const auto repeats = [&](const View& other) { return 2 * overlap(view, other) > view.span(); };
    if (std::ranges::none_of(distinct, repeats)) distinct.push_back(view);
  }
  return distinct;
}

// The responder's view of the same packets, give or take the moments at which captures start.
const View* find_far_end(const View& near, const std::vector<View>& views) {
  if (near.side == Side::responder || !near.flow->answered) return nullptr;
  const auto far = std::ranges::find_if(views, [&](const View& view) {
    const uint64_t longer = std::max(near.span(), view.span());
    return view.side == Side::responder && view.flow->answered &&
           10 * overlap(near, view) >= 8 * longer;
  });
  return far == views.end() ? nullptr : &*far;
}

class ObservationWriter {
 public:
  ObservationWriter(const View& view, const View* far_end, std::vector<Observation>& out)
      : view_(view),
        flow_(*view.flow),
        counts_(view.counts()),
        peer_(flow_.peer.value_or(PeerSummary{})),
        far_end_(far_end),
        out_(out) {}

  void write() {
    if (far_end_ != nullptr) {
      add_loss_from_both_ends(*far_end_->flow);
    } else if (view_.side == Side::responder) {
      add_forward(counts_.requests, counts_.lost_requests + counts_.timeouts);
    } else {
      add_loss_from_one_end();
    }
    if (view_.side == Side::requester) add_times();
  }

 private:
  Observation forward(size_t size_class) const {
    return {.t = view_.traffic->start,
            .interval_s = view_.traffic->duration_s > 0 ? std::optional(view_.traffic->duration_s)
                                                        : std::nullopt,
            .src = to_string(flow_.key.src),
            .dst = to_string(flow_.key.dst),
            .sport = flow_.sport,
            .return_sport = peer_.sport,
            .size = kSizeClasses.at(size_class),
            .tclass = flow_.tclass,
            .clock = Observation::Clock::software};
  }

  Observation forward() const {
    return forward(size_class_of(counts_.request_bytes / counts_.requests));
  }

  // Each loss costs one more attempt. Packets that go-back-N resends behind it are not counted
  // again.
  void add(Observation observation, uint64_t delivered, uint64_t lost) {
    observation.sent = delivered + lost;
    observation.lost = lost;
    if (observation.sent > 0) out_.push_back(std::move(observation));
  }

  void add_forward(uint64_t delivered, uint64_t lost) { add(forward(), delivered, lost); }

  void add_reverse(uint64_t delivered, uint64_t lost, uint64_t payload_bytes) {
    Observation back = forward(size_class_of(payload_bytes));
    std::swap(back.src, back.dst);
    std::swap(back.sport, back.return_sport);
    back.tclass = peer_.tclass;
    add(std::move(back), delivered, lost);
  }

  uint64_t usual_response_bytes() const {
    return peer_.response_bytes / std::max<uint64_t>(peer_.responses, 1);
  }

  // A lost packet causes a NAK only if another follows it. Losing the last packet of a burst causes
  // a timeout, as does losing its reply, so from one end those count as round-trip losses.
  void add_loss_from_one_end() {
    const uint64_t last_packets =
        flow_.answered ? counts_.round_trips : std::min<uint64_t>(counts_.timeouts, 1);
    // Near the responder every ACK seems to end a burst, and then a NAK proves otherwise.
    const bool is_overcounted = view_.side != Side::requester && counts_.lost_requests > 0;
    add_forward(minus(counts_.requests, is_overcounted ? 0 : last_packets), counts_.lost_requests);

    Observation round_trips = forward();
    round_trips.kind = Observation::Kind::probe;
    // Without replies the number of bursts is unknown, and the number of messages is an upper
    // bound.
    const uint64_t completed = flow_.answered ? counts_.round_trips : minus(counts_.messages, 1);
    if (flow_.answered || counts_.timeouts > 0) {
      add(std::move(round_trips), completed, counts_.timeouts);
    }
    if (view_.side == Side::requester || counts_.lost_responses > 0) {
      add_reverse(minus(peer_.responses, counts_.round_trips), counts_.lost_responses,
                  usual_response_bytes());
    }
  }

  // The responder's end shows which timeouts were of requests that it had answered, or NAKed.
  void add_loss_from_both_ends(const FlowSummary& far) {
    const uint64_t unheard = minus(far.counts.unheard_replies, counts_.needless_timeouts);
    const uint64_t seen_lost =
        std::max(far.counts.lost_requests, minus(counts_.lost_requests, far.counts.reordered));
    const uint64_t explained = unheard + minus(far.counts.lost_requests, counts_.lost_requests);
    add_forward(counts_.requests, seen_lost + minus(counts_.timeouts, explained));

    // A reply is lost only if it left one end and did not reach the other.
    const PeerSummary far_peer = far.peer.value_or(PeerSummary{});
    const uint64_t timeouts = counts_.timeouts + counts_.needless_timeouts;
    const uint64_t unheard_responses = peer_.responses > 0 ? unheard : 0;
    const uint64_t lost_replies = std::min({far.counts.unheard_replies, timeouts,
                                            minus(far_peer.acks, peer_.acks) + unheard_responses});
    add_reverse(std::max(counts_.round_trips, peer_.responses),
                lost_replies + counts_.lost_responses, usual_response_bytes());
  }

  void add_times() {
    for (size_t size_class = 0; size_class < kSizeClasses.size(); ++size_class) {
      if (flow_.timing.round_trips(size_class).empty()) continue;
      Observation& timed = out_.emplace_back(forward(size_class));
      timed.rtt_us = flow_.timing.round_trips(size_class).sorted();
      if (far_end_ == nullptr) continue;
      timed.responder_us = far_end_->flow->timing.round_trips(size_class).sorted();
    }
  }

  const View& view_;
  const FlowSummary& flow_;
  const FlowCounts& counts_;
  const PeerSummary peer_;
  const View* far_end_;
  std::vector<Observation>& out_;
};

// The views of each flow that makes requests, in the order in which the flows first appear.
std::vector<std::vector<View>> gather_views(std::span<const Traffic> sources,
                                            std::span<const CapturePoint> points) {
  std::vector<std::vector<View>> flows;
  absl::flat_hash_map<FlowKey, size_t, FlowKeyHash> index;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const FlowSummary& flow : sources[i].flows) {
      if (!flow.makes_reliable_requests()) continue;
      const auto [entry, is_new] = index.try_emplace(flow.key, flows.size());
      if (is_new) flows.emplace_back();
      flows[entry->second].push_back({&sources[i], &flow, points[i].side_of(flow)});
    }
  }
  return flows;
}

}  // namespace

CaptureObservations to_observations(std::span<const Traffic> sources,
                                    std::span<const CapturePoint> points) {
  CaptureObservations captured;
  uint64_t unplaced = 0;
  uint64_t far_from_requester = 0;
  uint64_t unexplained = 0;
  for (std::vector<View>& views : gather_views(sources, points)) {
    rank_unknown_sides(views);
    for (const View& view : distinct_views(views)) {
      if (!view.flow->answered && view.counts().unexplained_rewinds > 0) {
        ++unexplained;
        continue;
      }
      ObservationWriter(view, find_far_end(view, views), captured.observations).write();
      if (view.flow->answered && view.side != Side::requester) {
        ++(view.side == Side::unknown ? unplaced : far_from_requester);
      }
    }
  }

  const auto note = [&](uint64_t flows, fmt::format_string<std::string> sentence) {
    if (flows > 0) captured.caveats.push_back(fmt::format(sentence, count_of(flows, "flow")));
  };
  note(unplaced,
       "The traffic does not show where it was captured, so the times of {} are not used; state "
       "the place with --captured-at.");
  note(far_from_requester,
       "No capture is at the requester of {}, so only loss is judged there; capture at both ends "
       "to judge delay.");
  note(unexplained,
       "Left out {} with resends that only the replies could explain; capture both directions.");
  return captured;
}

}  // namespace graylink::xdp
