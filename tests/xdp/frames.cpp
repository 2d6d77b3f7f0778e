#include "tests/xdp/frames.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "xdp/flow_tracker.hpp"

namespace graylink::xdp::test {
namespace {

Bytes address_bytes(const std::string& text) {
  const Address address = parse_address(text).value();
  Bytes bytes(sizeof address);
  std::memcpy(bytes.data(), &address, sizeof address);
  return text.find(':') == std::string::npos ? Bytes(bytes.begin() + 12, bytes.end()) : bytes;
}

Bytes ip_frame(const Roce& h, uint8_t protocol, const Bytes& content) {
  const Bytes addresses = address_bytes(h.src) + address_bytes(h.dst);
  if (addresses.size() == 32) {
    return ethernet(0x86dd, big_endian(6U << 28 | h.tos << 20, 4) + big_endian(content.size(), 2) +
                                Bytes{protocol, h.ttl} + addresses + content);
  }
  return ethernet(0x0800, Bytes{0x45, h.tos} + big_endian(20 + content.size(), 2) +
                              big_endian(h.ip_id, 2) + Bytes{0x40, 0, h.ttl, protocol, 0, 0} +
                              addresses + content);
}

Bytes udp(uint16_t sport, uint16_t dport, const Bytes& content) {
  return big_endian(sport, 2) + big_endian(dport, 2) + big_endian(8 + content.size(), 2) +
         Bytes(2) + content;
}

Bytes tunnel(uint8_t protocol, const Bytes& content) {
  return ip_frame({.src = "192.0.2.1", .dst = "192.0.2.2", .ttl = 200}, protocol, content);
}

Bytes gre(uint16_t flags, uint16_t type, const Bytes& content) {
  return tunnel(47, big_endian(flags, 2) + big_endian(type, 2) + content);
}

Bytes in_erspan2(const Bytes& frame) {
  return gre(0x1000, 0x88be, Bytes(4) + Bytes{0x10, 0, 0, 1, 0, 0, 0, 0} + frame);
}

Bytes in_vxlan(const Bytes& frame) {
  return tunnel(17, udp(1234, 4789, Bytes{8, 0, 0, 0} + big_endian(kVni << 8, 4) + frame));
}

Bytes extension_headers(const Roce& h) {
  if (h.opcode == kUdSend) return Bytes(8);
  const int operation = h.opcode & 31;
  if (operation == kResponseMiddle) return {};
  if (operation >= kResponseFirst && operation <= kAcknowledge) {
    return Bytes{h.syndrome} + big_endian(h.msn, 3);
  }
  Bytes xrceth(h.opcode >> 5 == kXrcBase >> 5 ? 4 : 0);
  if (operation == kWriteFirst || operation == kWriteOnly || operation == kReadRequest) {
    return xrceth + Bytes(12) + big_endian(h.read_bytes, 4);
  }
  return xrceth;
}

FlowSummary find_flow(const Wire& wire, const Roce& packet) {
  for (const FlowSummary& flow : wire.traffic().flows) {
    if (to_string(flow.key.src) == packet.src && flow.key.dest_qp == packet.dest_qp) return flow;
  }
  throw std::runtime_error("the flow was not seen");
}

}  // namespace

Bytes operator+(Bytes a, const Bytes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Bytes big_endian(uint64_t value, int bytes) {
  Bytes out;
  while (bytes-- > 0) out.push_back(static_cast<uint8_t>(value >> 8 * bytes));
  return out;
}

Bytes ethernet(uint16_t type, const Bytes& content) {
  return Bytes{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1} + big_endian(type, 2) + content;
}

Bytes Roce::frame() const {
  const Bytes bth = Bytes{opcode, 0, 0xff, 0xff} + big_endian(dest_qp, 4) +
                    Bytes{static_cast<uint8_t>(wants_ack ? 0x80 : 0)} + big_endian(psn, 3);
  return ip_frame(*this, 17, udp(sport, 4791, bth + extension_headers(*this) + payload + Bytes(4)));
}

Bytes wrap(const Bytes& frame, int wrapping) {
  const Bytes from_type(frame.begin() + 12, frame.end());
  const Bytes content(frame.begin() + 14, frame.end());
  const auto type = static_cast<uint16_t>(frame[12] << 8 | frame[13]);
  switch (wrapping) {
    case kVlan:
      return ethernet(0x8100, Bytes{0x60, 5} + from_type);
    case kQinq:
      return ethernet(0x88a8, Bytes{0, 9, 0x81, 0, 0x60, 5} + from_type);
    case kGreEthernet:
      return gre(0xb000, 0x6558, Bytes(12) + frame);  // with checksum, key and sequence number
    case kGreIp:
      return gre(0, type, content);
    case kErspan1:
      return gre(0, 0x88be, frame);
    case kErspan2:
      return in_erspan2(frame);
    case kErspan3:
      return gre(0x1000, 0x22eb, Bytes(4) + Bytes{0x20} + Bytes(11) + frame);
    case kErspan3WithSubheader:
      return gre(0x1000, 0x22eb, Bytes(4) + Bytes{0x20} + Bytes(10) + Bytes{1} + Bytes(8) + frame);
    case kVxlan:
      return in_vxlan(frame);
    case kVxlanInErspan:
      return in_erspan2(in_vxlan(frame));
    default:
      return frame;
  }
}

Bytes pfc_frame(uint8_t enabled, const std::vector<uint16_t>& times) {
  Bytes content{1, 1, 0, enabled};
  for (const uint16_t time : times) content = content + big_endian(time, 2);
  content.resize(46);
  return ethernet(0x8808, content);
}

Roce Wire::send(Roce packet) {
  if (numbers_packets) packet.ip_id = next_ip_id++;
  copy(packet);
  return packet;
}

Traffic Wire::traffic() const {
  FlowTracker tracker;
  for (const auto& [ns, frame] : frames) {
    tracker.add({.bytes = frame, .length = static_cast<uint32_t>(frame.size()), .time_ns = ns});
  }
  return tracker.traffic("wire");
}

Roce Connection::write(uint32_t psn, uint8_t opcode) const {
  Roce packet = request;
  packet.opcode = opcode;
  packet.psn = psn;
  packet.wants_ack = opcode == kWriteOnly || opcode == kWriteLast;
  return wire.send(packet);
}

void Connection::writes(std::initializer_list<uint32_t> psns) const {
  for (const uint32_t psn : psns) write(psn);
}

Roce Connection::read(uint32_t psn, uint32_t bytes) const {
  Roce packet = request;
  packet.opcode = kReadRequest;
  packet.psn = psn;
  packet.read_bytes = bytes;
  return wire.send(packet);
}

Roce Connection::ack(uint32_t psn, uint32_t msn, uint8_t syndrome) const {
  Roce packet = reply;
  packet.opcode = kAcknowledge;
  packet.psn = psn;
  packet.msn = msn;
  packet.syndrome = syndrome;
  return wire.send(packet);
}

Roce Connection::respond(uint32_t psn, uint8_t opcode) const {
  Roce packet = reply;
  packet.opcode = opcode;
  packet.psn = psn;
  packet.payload.resize(1024);
  return wire.send(packet);
}

void Connection::connect(uint32_t connection_id) const {
  const auto send = [&](Roce packet, uint16_t attribute, const Bytes& body) {
    packet.opcode = kUdSend;
    packet.dest_qp = 1;
    packet.payload = Bytes{1, 7, 2, 3} + Bytes(12) + big_endian(attribute, 2) + Bytes(6) + body;
    packet.payload.resize(256);
    wire.send(packet);
  };
  send(request, 0x10, big_endian(connection_id, 4) + Bytes(28) + big_endian(reply.dest_qp, 3));
  send(reply, 0x13,
       Bytes(4) + big_endian(connection_id, 4) + Bytes(4) + big_endian(request.dest_qp, 3));
}

FlowSummary Connection::requests() const {
  return find_flow(wire, request);
}

FlowSummary Connection::replies() const {
  return find_flow(wire, reply);
}

}  // namespace graylink::xdp::test
