// The readers of capture files, the parser, the flow tracker and what is made of its counts.
//
// An input that starts like a capture file is read as one. Any other is a script of short
// commands, which reaches the tracker's deeper states far sooner than whole frames would.
#include <utility>

#include "tests/fuzz/target.hpp"
#include "tests/xdp/frames.hpp"
#include "xdp/capture_file.hpp"
#include "xdp/flow_tracker.hpp"
#include "xdp/observations.hpp"

namespace graylink::fuzz {
namespace {

using namespace xdp;
using namespace xdp::test;

constexpr size_t kMaxFlows = 16;

// Shows each packet to one of two captures, or to both.
void play(std::string_view script, FlowTracker& near, FlowTracker& far) {
  const auto byte = [&] {
    return script.empty() ? uint8_t{0}
                          : static_cast<uint8_t>(std::exchange(script, script.substr(1)).front());
  };
  Wire wire{.numbers_packets = byte() % 2 == 1};
  Connection connection{wire};
  uint32_t psn = 0xfffff0;
  while (!script.empty()) {
    const uint8_t flags = byte();
    Roce packet = flags & 1 ? connection.reply : connection.request;
    packet.opcode = byte();
    packet.psn = psn += static_cast<uint32_t>(static_cast<int8_t>(byte())) << (flags & 2 ? 16 : 0);
    packet.wants_ack = flags & 4;
    if (flags & 8) {
      packet.syndrome = byte();
      packet.msn = byte();
      for (int i = 0; i < 4; ++i) packet.read_bytes = packet.read_bytes << 8 | byte();
      packet.payload.resize(size_t{byte()} * 8);
      packet.dest_qp += byte() % 2;
      packet.ttl = byte();
    }
    if (flags & 16) wire.wait_us(int64_t{static_cast<int8_t>(byte())} * 100);
    wire.send(packet);
    if (flags == 0xff) connection.connect(byte());

    for (auto& [ns, frame] : std::exchange(wire.frames, {})) {
      if (flags & 32) {
        frame = wrap(frame, byte() % kWrappings);
        frame[byte() % frame.size()] = byte();
        frame = Bytes(frame.begin(), frame.begin() + static_cast<ptrdiff_t>(byte() % frame.size()));
      }
      if (!(flags & 64)) near.add({.bytes = frame, .time_ns = ns});
      if (!(flags & 128)) far.add({.bytes = frame, .time_ns = ns});
    }
  }
}

void read_capture(std::string_view bytes, FlowTracker& tracker) {
  std::stringbuf input{std::string(bytes)};
  read_frames(input, kInputName, [&](Frame frame) {
    const Bytes exact(frame.bytes.begin(), frame.bytes.end());  // so that an overrun shows
    frame.bytes = exact;
    tracker.add(frame);
  });
}

void check(const Traffic& traffic) {
  uint64_t packets = traffic.frames.untracked + traffic.frames.kinds[kRoceV2Unreadable];
  for (const FlowSummary& flow : traffic.flows) {
    const FlowCounts& c = flow.counts;
    packets += c.packets;
    require(c.duplicates <= c.packets && c.retransmits <= c.packets && c.reordered <= c.packets &&
                c.requests <= c.packets && flow.timing.round_trips().count <= c.requests,
            "a part of a flow is within its whole");
    require(flow.timing.round_trips().least >= 0 && flow.timing.completions().least >= 0,
            "no time is negative");
  }
  require(packets == roce_v2_packets(traffic.frames), "each packet is counted once");
}

bool run(std::string_view input) {
  FlowTracker near(kMaxFlows);
  FlowTracker far(kMaxFlows);
  const bool is_file = looks_like_capture(input);
  if (!is_file) play(input, near, far);
  const bool is_whole = !is_file || is_read([&] { read_capture(input, near); });

  const std::vector sources{near.traffic("near"), far.traffic("far")};
  const std::vector points{CapturePoint(sources[0]), CapturePoint(sources[1])};
  for (const Traffic& traffic : sources) check(traffic);
  for (const Observation& observation : to_observations(sources, points).observations) {
    require(observation.lost <= observation.sent && observation.sent <= 2 * input.size(),
            "no more is lost than was sent, nor sent than was seen");
  }
  return is_whole && !(sources[0].flows.empty() && sources[1].flows.empty());
}

Bytes words(std::initializer_list<uint64_t> values) {
  Bytes bytes;
  for (const uint64_t value : values) bytes = std::move(bytes) + big_endian(value, 4);
  return bytes;
}

Bytes pcapng_block(uint32_t type, Bytes body) {
  body.resize((body.size() + 3) / 4 * 4);
  return words({type, body.size() + 12}) + body + words({body.size() + 12});
}

// One exchange as pcap and as pcapng, in several wrappings, and a script with a gap and a NAK.
Inputs make_seeds() {
  Wire wire;
  const Connection connection{wire};
  connection.connect(1);
  connection.writes({1, 3});
  connection.nak(2);
  connection.read(2, 2048);
  Bytes pcap = words({0xa1b23c4d, 0x2'0004, 0, 0, 65'535, 1});
  Bytes pcapng = pcapng_block(0x0a0d0d0a, words({0x1a2b3c4d, 0x1'0000, 0, 0})) +
                 pcapng_block(1, words({0x1'0000, 0, 0x9'0001, 0x0900'0000}));
  int wrapping = 0;
  for (const auto& [ns, bare] : wire.frames) {
    const Bytes frame = wrap(bare, wrapping++ * 2 % kWrappings);
    const Bytes packet = words({0, ns % 1'000'000'000UL, frame.size(), frame.size()}) + frame;
    pcap = std::move(pcap) + packet;
    pcapng = std::move(pcapng) + pcapng_block(6, words({0}) + packet);
  }
  const Bytes script{1,          4,
                     kWriteOnly, 1,
                     1,          kAcknowledge,
                     0,          4,
                     kWriteOnly, 2,
                     9,          kAcknowledge,
                     0xff,       kSequenceNakSyndrome};
  Inputs seeds;
  for (const Bytes& bytes : {pcap, pcapng, script}) seeds.emplace_back(bytes.begin(), bytes.end());
  return seeds;
}

}  // namespace

Target capture_target() {
  return {"capture", run, make_seeds};
}

}  // namespace graylink::fuzz
