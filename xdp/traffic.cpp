#include "xdp/traffic.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink::xdp {
namespace {

uint64_t sum(std::span<const uint64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

std::optional<uint16_t> steady_port(const Flow& flow) {
  const bool is_steady = flow.transport != kNoTransport && flow.counts.port_changes == 0;
  return is_steady ? std::optional(flow.sport) : std::nullopt;
}

uint8_t without_ecn(uint8_t tos) {
  return static_cast<uint8_t>(tos & ~kEcnMask);
}

}  // namespace

uint64_t FlowSummary::naks() const {
  return sum(counts.naks);
}

FlowSummary summarise(const Flow& flow, const Flow* peer, Timing timing) {
  FlowSummary summary{.key = flow.key,
                      .transport = static_cast<Transport>(flow.transport),
                      .sport = steady_port(flow),
                      .tclass = without_ecn(flow.tos),
                      .request_ttl = flow.requests.last.ttl,
                      .first_psn = flow.recovery.first_psn,
                      .counts = flow.counts,
                      .timing = std::move(timing)};
  // A flow whose queue pair was taken over by another connection keeps the last peer it had.
  if (peer == nullptr || peer->key.src != flow.key.dst || peer->key.dst != flow.key.src) {
    return summary;
  }
  summary.answered = flow.requests.answered;
  summary.peer = {.dest_qp = peer->key.dest_qp,
                  .sport = steady_port(*peer),
                  .tclass = without_ecn(peer->tos),
                  .reply_ttl = peer->replies.last.ttl,
                  .acks = peer->counts.acks,
                  .responses = peer->counts.responses,
                  .response_bytes = peer->counts.response_bytes};
  return summary;
}

void add(FrameCounts& total, const FrameCounts& part) {
  std::ranges::transform(total.kinds, part.kinds, total.kinds, std::plus());
  std::ranges::transform(total.pfc_pauses, part.pfc_pauses, total.pfc_pauses, std::plus());
  total.untracked += part.untracked;
}

FrameCounts total_frames(std::span<const Traffic> sources) {
  FrameCounts total{};
  for (const Traffic& traffic : sources) add(total, traffic.frames);
  return total;
}

uint64_t all_packets(const FrameCounts& frames) {
  return sum(frames.kinds);
}

uint64_t roce_v2_packets(const FrameCounts& frames) {
  return frames.kinds[kRoceV2] + frames.kinds[kRoceV2Vendor] + frames.kinds[kRoceV2Unreadable];
}

std::string_view name_of(Transport transport) {
  constexpr std::array kNames{"CNP", "RC", "UC", "UD", "XRC", "vendor"};
  return kNames.at(transport);
}

std::vector<std::string> remarks_on(std::span<const Traffic> sources) {
  uint64_t missed = 0;
  uint64_t missed_unreliably = 0;
  uint64_t duplicates = 0;
  uint64_t unanswered = 0;
  for (const Traffic& traffic : sources) {
    for (const FlowSummary& flow : traffic.flows) {
      (flow.transport == kUc ? missed_unreliably : missed) += flow.counts.missed;
      duplicates += flow.counts.duplicates;
      unanswered += flow.makes_reliable_requests() && !flow.answered;
    }
  }

  std::vector<std::string> remarks;
  const auto remark = [&](uint64_t count, std::string_view noun,
                          fmt::format_string<std::string> sentence) {
    if (count > 0) remarks.push_back(fmt::format(sentence, count_of(count, noun)));
  };
  const FrameCounts frames = total_frames(sources);
  remark(
      frames.untracked, "packet",
      "The flow table was full, and no flow counts {}; raise --max-flows or filter the traffic.");
  remark(missed, "packet",
         "The capture missed {}: no NAK or resend followed the gaps, so this is not the "
         "network's loss.");
  remark(missed_unreliably, "packet",
         "UC flows lack {}. UC never resends, so the capture's loss cannot be told from the "
         "network's, and neither is blamed.");
  remark(duplicates, "packet", "The mirror repeated {}; a copy is not counted as a resend.");
  remark(unanswered, "flow",
         "No reply was matched to the requests of {}; times need both directions in one capture.");
  remark(frames.kinds[kRoceV2Unreadable], "packet",
         "The transport header of {} to RoCE's port is cut off or invalid; capture at least 128 "
         "bytes of each.");
  remark(frames.kinds[kRoceV2Vendor], "packet",
         "Counted {} with a vendor's opcode, such as DC's, without following the sequence.");
  remark(frames.kinds[kRoceV1], "RoCE v1 packet", "Counted {}; only RoCE v2 is analysed.");
  remark(frames.kinds[kInfiniband], "native InfiniBand packet",
         "Counted {}; only RoCE v2 is analysed.");
  remark(frames.kinds[kPfc], "PFC frame", "Saw {}: a port near this point is pausing a priority.");
  remark(frames.kinds[kPause], "pause frame",
         "Saw {}: a port near this point is pausing its link.");
  return remarks;
}

}  // namespace graylink::xdp
