#include <gtest/gtest.h>

#include "tests/xdp/frames.hpp"

namespace graylink::xdp::test {
namespace {

Packet parse(const Bytes& bytes, uint32_t link_type = kEthernetLink) {
  return parse_frame(
      {.bytes = bytes, .length = static_cast<uint32_t>(bytes.size()), .link_type = link_type});
}

Bytes first(Bytes bytes, size_t count) {
  bytes.resize(count);
  bytes.shrink_to_fit();  // so that the sanitizer sees a read past the end
  return bytes;
}

Roce ipv6_write() {
  return {.src = "fd00::1", .dst = "fd00::2", .psn = 5, .payload = Bytes(100)};
}

TEST(Parser, FindsThePacketInEveryWrapping) {
  for (Roce sent : {Roce{.payload = Bytes(100)}, ipv6_write()}) {
    sent.dest_qp = 0xabcdef;
    sent.psn = 0xfedcba;
    sent.tos = 0x6b;
    sent.ttl = 61;
    for (int wrapping = 0; wrapping < kWrappings; ++wrapping) {
      SCOPED_TRACE(sent.src + " in wrapping " + std::to_string(wrapping));
      const Packet packet = parse(wrap(sent.frame(), wrapping));
      const size_t tags = wrapping == kVlan ? 1 : 2 * (wrapping == kQinq);
      EXPECT_EQ(packet.kind, kRoceV2);
      EXPECT_EQ(to_string(packet.key.src) + " " + to_string(packet.key.dst),
                sent.src + " " + sent.dst);
      EXPECT_EQ(std::tuple(packet.key.dest_qp, packet.psn, packet.sport, packet.tos, packet.ttl),
                std::tuple(sent.dest_qp, sent.psn, sent.sport, sent.tos, sent.ttl));
      EXPECT_EQ(packet.key.vni, wrapping >= kVxlan ? kVni : 0);
      EXPECT_EQ(packet.payload_bytes, 100);
      EXPECT_EQ(packet.wire_bytes, sent.frame().size() + 4 * tags);
    }
  }
}

TEST(Parser, CountsACutFrameAtItsWireLengthWhereverItIsCut) {
  const Bytes frame = Roce{.payload = Bytes(4096)}.frame();
  for (const int wrapping : {kBare, kErspan3, kVxlanInErspan}) {
    const Bytes whole = wrap(frame, wrapping);
    const size_t bth_end = whole.size() - frame.size() + 54;
    for (size_t kept = 0; kept < bth_end + 30; ++kept) {
      const Packet packet = parse(first(whole, kept));
      EXPECT_EQ(packet.kind == kRoceV2, kept >= bth_end) << kept;
      EXPECT_EQ(packet.kind == kRoceV2Unreadable, kept >= bth_end - 12 && kept < bth_end) << kept;
      EXPECT_TRUE(kept < bth_end || packet.wire_bytes == frame.size()) << kept;
    }
  }
}

TEST(Parser, ReadsTheExtensionHeadersOfEachTransport) {
  for (const auto& [opcode, transport] : {std::pair<int, Transport>{kWriteOnly, kRc},
                                          {kUcBase + kWriteFirst, kUc},
                                          {kUdSend, kUd},
                                          {kXrcBase + kSendOnly, kXrc},
                                          {kXrcBase + kResponseOnly, kXrc}}) {
    const Packet packet =
        parse(Roce{.opcode = static_cast<uint8_t>(opcode), .payload = Bytes(64)}.frame());
    EXPECT_EQ(packet.transport, transport) << opcode;
    EXPECT_EQ(packet.payload_bytes, 64) << opcode;
  }
  EXPECT_EQ(parse(Roce{.opcode = kXrcBase + kReadRequest, .read_bytes = 9000}.frame()).read_bytes,
            9000);
  const Packet nak = parse(Roce{.opcode = kAcknowledge, .syndrome = 0x62, .msn = 77}.frame());
  EXPECT_EQ(nak.syndrome, 0x62);
  EXPECT_EQ(nak.msn, 77);
}

TEST(Parser, DoesNotGuessAtAnAckWhoseSyndromeIsCutOff) {
  EXPECT_EQ(parse(first(Roce{.opcode = kAcknowledge}.frame(), 56)).traits, 0);
}

TEST(Parser, NamesWhatItDoesNotAnalyse) {
  for (const uint8_t opcode : Bytes{0x15, 0x2c, 0x4a, 0x51, 0x60, 0xc0, 0xd1, 0xff}) {
    const Packet packet = parse(Roce{.opcode = opcode, .syndrome = kSequenceNakSyndrome}.frame());
    EXPECT_EQ(packet.kind, kRoceV2Vendor) << int{opcode};
    EXPECT_EQ(packet.traits, 0) << int{opcode};
  }
  EXPECT_EQ(parse(wrap(ethernet(0x8915, Bytes(60)), kVlan)).kind, kRoceV1);
  EXPECT_EQ(parse(Roce{}.frame(), 247).kind, kInfiniband);
  EXPECT_EQ(parse(Bytes(8) + Bytes{21} + Bytes(60), 197).kind, kInfiniband);
  EXPECT_EQ(parse(ethernet(0x8808, Bytes{0, 1, 0xff, 0xff})).kind, kPause);
}

TEST(Parser, CountsOnlyThePrioritiesThatAPfcFramePauses) {
  const Packet packet = parse(pfc_frame(0b1001'1000, {9, 0, 0, 0xffff, 0, 0, 0, 1}));
  EXPECT_EQ(packet.kind, kPfc);
  EXPECT_EQ(packet.paused_priorities, 0b1000'1000);
}

TEST(Parser, StepsOverIpOptionsAndPassesOverLaterFragments) {
  Bytes options = Roce{.psn = 5}.frame();
  options[14] = 0x47;
  options.insert(options.begin() + 34, 8, 1);
  EXPECT_EQ(parse(options).psn, 5);

  Bytes routed = ipv6_write().frame();
  routed[20] = 43;
  routed.insert(routed.begin() + 54, 24, 0);
  routed[54] = 17;
  routed[55] = 2;
  EXPECT_EQ(parse(routed).psn, 5);

  Bytes fragment = Roce{}.frame();
  fragment[21] = 1;
  EXPECT_EQ(parse(fragment).kind, kOtherFrame);
}

TEST(Parser, GivesOtherLinkTypesTheLengthOfAnEthernetFrame) {
  const Bytes frame = Roce{.psn = 5}.frame();
  const Bytes ip(frame.begin() + 14, frame.end());
  for (const auto& [link_type, header] : {std::pair<uint32_t, Bytes>{113, Bytes(14) + Bytes{8, 0}},
                                          {276, Bytes{8, 0} + Bytes(18)},
                                          {101, {}},
                                          {0, {2, 0, 0, 0}}}) {
    const Packet packet = parse(header + ip, link_type);
    EXPECT_EQ(packet.psn, 5) << link_type;
    EXPECT_EQ(packet.wire_bytes, frame.size()) << link_type;
  }
  EXPECT_EQ(parse(Bytes(8) + Bytes{2} + Bytes(9) + frame, 197).wire_bytes, frame.size());
}

}  // namespace
}  // namespace graylink::xdp::test
