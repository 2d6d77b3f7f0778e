#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "xdp/frame.hpp"
#include "xdp/shared/flow.h"
#include "xdp/timing.hpp"

// What was seen at one point of a network, whether from a file or live.
namespace graylink::xdp {

// The other direction of a flow's connection, which carries the replies to its requests.
struct PeerSummary {
  uint32_t dest_qp = 0;
  std::optional<uint16_t> sport;
  uint8_t tclass = 0;
  uint8_t reply_ttl = 0;
  uint64_t acks = 0;
  uint64_t responses = 0;
  uint64_t response_bytes = 0;
};

struct FlowSummary {
  FlowKey key{};
  Transport transport = kNoTransport;
  std::optional<uint16_t> sport;  // unknown if it changed
  uint8_t tclass = 0;
  uint8_t request_ttl = 0;
  uint32_t first_psn = 0;
  bool answered = false;  // whether replies to its requests were seen
  FlowCounts counts{};
  Timing timing;
  std::optional<PeerSummary> peer;

  uint64_t naks() const;  // without RNR
  bool is_reliable() const { return transport == kRc || transport == kXrc; }
  bool makes_reliable_requests() const { return is_reliable() && counts.requests > 0; }
};

// `peer` is the flow that `flow.peer` names, or null.
FlowSummary summarise(const Flow& flow, const Flow* peer, Timing timing);

struct Traffic {
  std::string source;  // a file, or interfaces
  double start = 0;    // Unix seconds, by the source's own clock
  double duration_s = 0;
  FrameCounts frames{};
  std::vector<FlowSummary> flows;
  std::vector<Address> own_addresses;  // as a Linux cooked capture shows them
};

void add(FrameCounts& total, const FrameCounts& part);
FrameCounts total_frames(std::span<const Traffic> sources);
uint64_t all_packets(const FrameCounts& frames);
uint64_t roce_v2_packets(const FrameCounts& frames);

std::string_view name_of(Transport transport);

// Sentences about whatever was counted and not analysed, or may be mistaken for loss.
std::vector<std::string> remarks_on(std::span<const Traffic> sources);

}  // namespace graylink::xdp
