#include "xdp/capture_point.hpp"

#include <algorithm>
#include <set>

#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::xdp {
namespace {

// The routers that a packet has passed, if its sender started from one of the usual TTLs.
std::optional<int> routers_passed(uint8_t ttl) {
  constexpr int kMaxRouters = 15;
  for (const int initial : {64, 128, 255}) {
    if (ttl <= initial && initial - ttl <= kMaxRouters) return initial - ttl;
  }
  return std::nullopt;
}

Side side_by_ttl(const FlowSummary& flow) {
  if (!flow.answered || !flow.peer) return Side::unknown;
  const auto before = routers_passed(flow.request_ttl);
  const auto after = routers_passed(flow.peer->reply_ttl);
  if (!before || !after || (*before == 0 && *after == 0)) return Side::unknown;
  if (*before == 0) return Side::requester;
  return *after == 0 ? Side::responder : Side::between;
}

// The addresses that take part in every flow. A host's own capture has its address there.
Place common_to_all(const Traffic& traffic) {
  if (traffic.flows.empty()) return {};
  Place common{traffic.flows.front().key.src, traffic.flows.front().key.dst};
  for (const FlowSummary& flow : traffic.flows) {
    std::erase_if(common, [&](const Address& a) { return a != flow.key.src && a != flow.key.dst; });
  }
  return common;
}

std::optional<double> usual_round_trip_to(const Traffic& traffic, const Address& responder) {
  std::vector<double> times;
  for (const FlowSummary& flow : traffic.flows) {
    const Times& trips = flow.timing.round_trips();
    if (flow.key.dst == responder && trips.count > 0) times.push_back(trips.least);
  }
  return times.empty() ? std::nullopt : std::optional(median(times));
}

// Of two hosts that both answer requests, the one at the capture point has far shorter round trips.
Place quicker_of(const Traffic& traffic, const Address& a, const Address& b) {
  constexpr double kClearRatio = 2;
  const auto to_a = usual_round_trip_to(traffic, a);
  const auto to_b = usual_round_trip_to(traffic, b);
  if (!to_a || !to_b) return {};
  if (*to_b > kClearRatio * *to_a) return {a};
  return *to_a > kClearRatio * *to_b ? Place{b} : Place{};
}

Place guess_home(const Traffic& traffic) {
  if (!traffic.own_addresses.empty()) return traffic.own_addresses;
  Place common = common_to_all(traffic);
  return common.size() == 2 ? quicker_of(traffic, common[0], common[1]) : common;
}

}  // namespace

CapturePoint::CapturePoint(const Traffic& traffic, const std::optional<Place>& stated)
    : is_stated_(stated.has_value()),
      home_(stated ? *stated : guess_home(traffic)),
      description_(describe(traffic)) {}

Side CapturePoint::side_of(const FlowSummary& flow) const {
  if (const Side side = side_by_ttl(flow); !is_stated_ && side != Side::unknown) return side;
  if (std::ranges::count(home_, flow.key.src) != 0) return Side::requester;
  if (std::ranges::count(home_, flow.key.dst) != 0) return Side::responder;
  return is_stated_ ? Side::between : Side::unknown;
}

std::string CapturePoint::describe(const Traffic& traffic) const {
  std::set<std::string> near;
  bool any_between = false;
  for (const FlowSummary& flow : traffic.flows) {
    if (!flow.makes_reliable_requests()) continue;
    const Side side = side_of(flow);
    if (side == Side::requester) near.insert(to_string(flow.key.src));
    if (side == Side::responder) near.insert(to_string(flow.key.dst));
    any_between = any_between || side == Side::between;
  }
  if (!near.empty()) return "at " + list_some({near.begin(), near.end()}, 2);
  return any_between ? "inside the fabric" : "at an unknown place";
}

std::string_view name_of(Side side) {
  constexpr std::array kNames{"unknown", "requester", "responder", "between"};
  return kNames.at(static_cast<size_t>(side));
}

}  // namespace graylink::xdp
