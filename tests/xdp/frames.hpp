#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "xdp/traffic.hpp"

// Builds frames from the specifications' layouts, without the parser's tables.
namespace graylink::xdp::test {

using Bytes = std::vector<uint8_t>;

Bytes operator+(Bytes a, const Bytes& b);
Bytes big_endian(uint64_t value, int bytes);

enum Opcode : uint8_t {
  kSendOnly = 0x04,
  kWriteFirst = 0x06,
  kWriteMiddle = 0x07,
  kWriteLast = 0x08,
  kWriteOnly = 0x0a,
  kReadRequest = 0x0c,
  kResponseFirst = 0x0d,
  kResponseMiddle = 0x0e,
  kResponseLast = 0x0f,
  kResponseOnly = 0x10,
  kAcknowledge = 0x11,
  kUcBase = 0x20,
  kUdSend = 0x64,
  kCongestion = 0x81,
  kXrcBase = 0xa0,
};

constexpr uint8_t kAckSyndrome = 0x1f;
constexpr uint8_t kRnrSyndrome = 0x2c;
constexpr uint8_t kSequenceNakSyndrome = 0x60;

struct Roce {
  std::string src = "10.0.0.1";
  std::string dst = "10.0.0.2";
  uint16_t sport = 50'000;
  uint32_t dest_qp = 7;
  uint8_t opcode = kWriteOnly;
  uint32_t psn = 0;
  bool wants_ack = false;
  uint8_t syndrome = kAckSyndrome;
  uint32_t msn = 0;
  uint32_t read_bytes = 0;
  Bytes payload;
  uint8_t ttl = 64;
  uint8_t tos = 0;
  uint16_t ip_id = 0;

  Bytes frame() const;
};

enum Wrapping {
  kBare,
  kVlan,
  kQinq,
  kGreEthernet,
  kGreIp,
  kErspan1,
  kErspan2,
  kErspan3,
  kErspan3WithSubheader,
  kVxlan,
  kVxlanInErspan,
  kWrappings,
};

constexpr uint32_t kVni = 5001;

Bytes wrap(const Bytes& frame, int wrapping);
Bytes ethernet(uint16_t type, const Bytes& content);
Bytes pfc_frame(uint8_t enabled, const std::vector<uint16_t>& times);

struct Timed {
  int64_t ns;
  Bytes frame;
};

// What a capture saw, in order.
struct Wire {
  std::vector<Timed> frames;
  int64_t now = 1'000'000'000;
  uint16_t next_ip_id = 100;
  bool numbers_packets = true;

  // A microsecond after the packet before it. Returns what was sent, to be copied.
  Roce send(Roce packet);
  void copy(const Roce& packet) { frames.push_back({now += 1000, packet.frame()}); }
  void wait_us(int64_t us) { now += us * 1000; }
  Traffic traffic() const;
};

// One RC connection on a wire. Requests go from `request`'s source.
struct Connection {
  Wire& wire;
  Roce request{.dest_qp = 7};
  Roce reply{.src = request.dst, .dst = request.src, .sport = 60'000, .dest_qp = 9};

  Roce write(uint32_t psn, uint8_t opcode = kWriteOnly) const;
  Roce read(uint32_t psn, uint32_t bytes) const;
  Roce ack(uint32_t psn, uint32_t msn = 0, uint8_t syndrome = kAckSyndrome) const;
  Roce nak(uint32_t psn) const { return ack(psn, 0, kSequenceNakSyndrome); }
  Roce respond(uint32_t psn, uint8_t opcode) const;
  void writes(std::initializer_list<uint32_t> psns) const;
  void connect(uint32_t connection_id) const;  // the connection manager's REQ and REP

  FlowSummary requests() const;
  FlowSummary replies() const;
};

}  // namespace graylink::xdp::test
