// Fuzzes the readers of capture files, the parser, the flow tracker and what is made of its counts.
//
// An input that starts like a capture file is read as one. Any other is a script of short
// commands, which reaches the tracker's deeper states far sooner than whole frames would.
#include <cstdlib>
#include <sstream>

#include <fuzzer/FuzzedDataProvider.h>

#include "core/error.hpp"
#include "tests/xdp/frames.hpp"
#include "xdp/capture_file.hpp"
#include "xdp/flow_tracker.hpp"
#include "xdp/observations.hpp"

namespace graylink::xdp::test {
namespace {

constexpr size_t kMaxFlows = 16;

void require(bool condition) {
  if (!condition) std::abort();
}

// Shows each packet to one of two captures, or to both.
void play(FuzzedDataProvider& script, FlowTracker& near, FlowTracker& far) {
  Wire wire{.numbers_packets = script.ConsumeBool()};
  Connection connection{wire};
  uint32_t psn = 0xfffff0;
  while (script.remaining_bytes() > 0) {
    const auto flags = script.ConsumeIntegral<uint8_t>();
    const auto byte = [&] { return script.ConsumeIntegral<uint8_t>(); };
    Roce packet = flags & 1 ? connection.reply : connection.request;
    packet.opcode = byte();
    packet.psn = psn += static_cast<uint32_t>(static_cast<int8_t>(byte())) << (flags & 2 ? 16 : 0);
    packet.wants_ack = flags & 4;
    if (flags & 8) {
      packet.syndrome = byte();
      packet.msn = byte();
      packet.read_bytes = script.ConsumeIntegral<uint32_t>();
      packet.payload.resize(size_t{byte()} * 8);
      packet.dest_qp += byte() % 2;
      packet.ttl = byte();
    }
    if (flags & 16) wire.wait_us(int64_t{script.ConsumeIntegral<int8_t>()} * 100);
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

void read_file(const std::string& bytes, FlowTracker& tracker) {
  std::stringbuf input(bytes);
  try {
    read_frames(input, "input", [&](Frame frame) {
      const Bytes exact(frame.bytes.begin(), frame.bytes.end());  // so that an overrun shows
      frame.bytes = exact;
      tracker.add(frame);
    });
  } catch (const Error& error) {
    require(std::string_view(error.what()).starts_with("input: "));
  }
}

void check(const Traffic& traffic) {
  uint64_t packets = traffic.frames.untracked + traffic.frames.kinds[kRoceV2Unreadable];
  for (const FlowSummary& flow : traffic.flows) {
    const FlowCounts& c = flow.counts;
    packets += c.packets;
    require(c.duplicates <= c.packets && c.retransmits <= c.packets && c.reordered <= c.packets);
    require(c.requests <= c.packets && flow.timing.round_trips().count <= c.requests);
    require(flow.timing.round_trips().least >= 0 && flow.timing.completions().least >= 0);
  }
  require(packets == roce_v2_packets(traffic.frames));
}

void fuzz(const uint8_t* data, size_t size) {
  FlowTracker near(kMaxFlows);
  FlowTracker far(kMaxFlows);
  if (const std::string bytes(data, data + size); looks_like_capture(bytes)) {
    read_file(bytes, near);
  } else {
    FuzzedDataProvider script(data, size);
    play(script, near, far);
  }

  const std::vector sources{near.traffic("near"), far.traffic("far")};
  const std::vector vantages{Vantage(sources[0]), Vantage(sources[1])};
  for (const Traffic& traffic : sources) check(traffic);
  for (const Observation& observation : testify(sources, vantages).observations) {
    require(observation.lost <= observation.sent && observation.sent <= 2 * size);
  }
}

}  // namespace
}  // namespace graylink::xdp::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  graylink::xdp::test::fuzz(data, size);
  return 0;
}
