#include <gtest/gtest.h>

#include "tests/xdp/frames.hpp"
#include "xdp/flow_tracker.hpp"

namespace graylink::xdp::test {
namespace {

constexpr int64_t kTimeoutUs = 65'000;

// The counts that mean trouble, leaving out those that are 0.
std::string trouble(const FlowSummary& flow) {
  const FlowCounts& c = flow.counts;
  std::string text;
  for (const auto& [name, count] : {std::pair{"resent", c.retransmits},
                                    {"lost", c.lost_requests},
                                    {"lost_responses", c.lost_responses},
                                    {"timeouts", c.timeouts},
                                    {"missed", c.missed},
                                    {"reordered", c.reordered},
                                    {"copies", c.duplicates},
                                    {"reconnections", c.reconnections}}) {
    if (count > 0) text += (text.empty() ? "" : " ") + (name + ("=" + std::to_string(count)));
  }
  return text;
}

// Each test runs with IP identifications that advance, and with none, as on IPv6.
class Tracker : public testing::TestWithParam<bool> {
 protected:
  // Pairs the flows, and leaves 100 as the next number.
  void start() {
    c.write(99);
    wire.wait_us(9);
    c.ack(99, 1);
  }

  Wire wire{.numbers_packets = GetParam()};
  Connection c{wire};
};

INSTANTIATE_TEST_SUITE_P(IpIds, Tracker, testing::Bool());

TEST_P(Tracker, TimesRequestsAndMessagesAcrossTheWrap) {
  c.ack(0xfffff0);  // for something before the capture
  c.write(0xfffffe, kWriteFirst);
  c.write(0xffffff, kWriteMiddle);
  c.write(0, kWriteLast);
  wire.wait_us(19);
  c.ack(0);
  const FlowSummary flow = c.requests();
  EXPECT_EQ(trouble(flow), "");
  EXPECT_EQ(flow.peer->dest_qp, 9);
  EXPECT_EQ(flow.peer->sport, 60'000);
  EXPECT_EQ(flow.timing.round_trips().samples.sorted(), std::vector{20.0});
  EXPECT_EQ(flow.timing.completions().samples.sorted(), std::vector{22.0});
}

TEST_P(Tracker, ACoalescedAckCompletesEveryMessageAndTimesOnlyTheOneItNames) {
  c.writes({1, 2, 3});
  wire.wait_us(9);
  c.ack(3);
  EXPECT_EQ(c.requests().timing.round_trips().samples.sorted(), std::vector{10.0});
  EXPECT_EQ(c.requests().timing.completions().samples.sorted(), (std::vector{10.0, 11.0, 12.0}));
}

TEST_P(Tracker, ANakIsOneLossHoweverMuchIsResentAndNoResendIsTimed) {
  start();
  c.writes({100, 101, 102});
  c.nak(100);
  c.writes({100, 101, 102});
  c.ack(102);
  EXPECT_EQ(trouble(c.requests()), "resent=3 lost=1");
  EXPECT_EQ(c.replies().naks(), 1);
  EXPECT_EQ(c.requests().timing.round_trips().count, 1);
  EXPECT_EQ(c.requests().timing.completions().count, 1);
}

TEST_P(Tracker, AGapThatIsResentIsTheNetworksLoss) {
  start();
  c.writes({101, 102});
  c.nak(100);
  c.writes({100, 101, 102});
  EXPECT_EQ(trouble(c.requests()), "resent=3 lost=1");
}

TEST_P(Tracker, ASelectiveResendLeavesNoGap) {
  start();
  c.writes({101, 102});
  c.nak(100);
  c.writes({100, 103});
  EXPECT_EQ(trouble(c.requests()), "resent=1 lost=1");
}

TEST_P(Tracker, AGapThatNobodyAsksForIsTheCapturesLoss) {
  start();
  c.writes({103, 300});
  c.ack(300);
  EXPECT_EQ(trouble(c.requests()), "missed=199");
}

TEST_P(Tracker, AnOvertakenPacketIsNeitherLostNorResent) {
  start();
  c.writes({101, 102, 100, 103});
  c.ack(103);
  EXPECT_EQ(trouble(c.requests()), "reordered=1");
}

TEST_P(Tracker, ANakForAPacketThatCameLateIsNotLoss) {
  start();
  c.writes({101, 100});
  c.nak(100);
  c.writes({100, 101});
  EXPECT_EQ(trouble(c.requests()), "resent=2 reordered=1");
}

TEST_P(Tracker, RnrIsCountedApartAndIsNotLoss) {
  start();
  for (int i = 0; i < 3; ++i) {
    c.write(100);
    c.ack(100, 1, kRnrSyndrome);
    wire.wait_us(i * kTimeoutUs);
  }
  c.write(100);
  c.ack(100, 2);
  EXPECT_EQ(trouble(c.requests()), "resent=3");
  EXPECT_EQ(c.replies().counts.rnr_naks, 3);
  EXPECT_EQ(c.replies().naks(), 0);
}

TEST_P(Tracker, AnErrorNakIsCountedByKindAndIsNotLoss) {
  start();
  c.write(100);
  c.ack(100, 1, 0x62);
  EXPECT_EQ(c.replies().counts.naks[kNakAccess], 1);
  EXPECT_EQ(trouble(c.requests()), "");
}

TEST_P(Tracker, ATimeoutIsALostRoundTrip) {
  start();
  c.write(100);
  wire.wait_us(kTimeoutUs);
  c.write(100);
  c.ack(100, 2);
  EXPECT_EQ(trouble(c.requests()), "resent=1 timeouts=1");
  EXPECT_EQ(c.requests().timing.round_trips().count, 1);
}

TEST_P(Tracker, AResendWhoseOriginalArrivedIsNotLoss) {
  start();
  c.write(100);  // answered, and resent all the same
  c.ack(100, 2);
  wire.wait_us(kTimeoutUs);
  c.write(100);
  c.ack(100, 2);

  c.write(101);  // resent sooner than any timeout
  wire.wait_us(300);
  c.write(101);
  c.ack(101, 3);

  c.write(102);  // so slow that both copies are answered
  wire.wait_us(kTimeoutUs);
  c.write(102);
  c.ack(102, 4);
  wire.wait_us(kTimeoutUs);
  c.ack(102, 4);
  EXPECT_EQ(trouble(c.requests()), "resent=3");
}

TEST_P(Tracker, AMirrorsCopiesAreNotResends) {
  const Roce one = c.write(1);
  const Roce two = c.write(2);
  wire.copy(one);
  const Roce three = c.write(3);
  wire.copy(two);
  wire.copy(three);
  wire.copy(c.ack(1));
  wire.copy(c.nak(2));
  wire.copy(c.write(2));
  wire.copy(c.write(3));
  EXPECT_EQ(trouble(c.requests()), "resent=2 lost=1 copies=5");
  EXPECT_EQ(trouble(c.replies()), "copies=2");
  EXPECT_EQ(c.replies().naks(), 1);
  EXPECT_EQ(c.requests().counts.packets, 10);
}

TEST_P(Tracker, AMirrorOfBothEndsIsTimedAtTheRequester) {
  for (uint32_t psn = 0; psn < 4; ++psn) {
    Roce request = c.write(psn);
    wire.wait_us(2000);
    request.ttl = 61;
    wire.copy(request);
    Roce ack = c.ack(psn);
    wire.wait_us(997);
    ack.ttl = 61;
    wire.copy(ack);
  }
  EXPECT_EQ(trouble(c.requests()), "copies=4");
  EXPECT_EQ(c.requests().timing.round_trips().samples.sorted(), std::vector(3, 3000.0));
}

TEST_P(Tracker, ANewRouteIsNotACopy) {
  start();
  c.request.ttl = c.reply.ttl = 59;
  c.write(100);
  c.ack(100);
  c.request.ttl = c.reply.ttl = 64;
  c.write(101);
  c.ack(101);
  EXPECT_EQ(trouble(c.requests()) + trouble(c.replies()), "");
  EXPECT_EQ(c.replies().counts.acks, 3);
}

TEST_P(Tracker, AReadTakesANumberForEachResponse) {
  c.read(10, 3000);
  c.read(13, 3000);
  for (const uint32_t psn : {10, 13}) {
    c.respond(psn, kResponseFirst);
    c.respond(psn + 1, kResponseMiddle);
    c.respond(psn + 2, kResponseLast);
  }
  c.write(16);
  EXPECT_EQ(trouble(c.requests()) + trouble(c.replies()), "");
  EXPECT_EQ(c.requests().timing.round_trips().samples.sorted(), (std::vector{2.0, 4.0}));
  EXPECT_EQ(c.requests().timing.completions().samples.sorted(), (std::vector{4.0, 6.0}));
}

TEST_P(Tracker, AResponseThatIsAskedForAgainWasLostOnTheWayBack) {
  c.read(10, 4096);
  c.respond(10, kResponseFirst);
  c.respond(12, kResponseMiddle);
  c.respond(13, kResponseLast);
  EXPECT_EQ(trouble(c.requests()), "missed=1");
  c.read(11, 3072);
  c.respond(11, kResponseFirst);
  c.respond(12, kResponseMiddle);
  c.respond(13, kResponseLast);
  EXPECT_EQ(trouble(c.requests()), "resent=1 lost_responses=1");
  EXPECT_EQ(trouble(c.replies()), "resent=3");
}

TEST_P(Tracker, AReusedQueuePairStartsAtANewNumber) {
  start();
  c.reply.dest_qp = 10;
  c.write(9'000'000);
  c.ack(9'000'000, 1);
  EXPECT_EQ(trouble(c.requests()), "reconnections=1");
  EXPECT_EQ(c.requests().peer->dest_qp, 10);
}

TEST_P(Tracker, AReusedQueuePairStartsAtTheSameNumber) {
  for (int connection = 0; connection < 2; ++connection) {
    for (uint32_t psn = 0; psn < 5; ++psn) {
      c.write(psn);
      c.ack(psn, psn + 1);
    }
    wire.wait_us(kTimeoutUs);
  }
  EXPECT_EQ(trouble(c.requests()) + trouble(c.replies()), "reconnections=1");
  EXPECT_EQ(c.requests().counts.requests, 10);
}

TEST_P(Tracker, ConnectionsInLockstepAreNotPairedByGuessing) {
  Connection other{wire, {.sport = 50'001, .dest_qp = 8}};
  other.reply.dest_qp = 10;
  c.write(0);
  other.write(0);
  other.ack(0);
  c.ack(0);
  EXPECT_FALSE(c.requests().peer);

  other.write(1);
  other.ack(1);
  c.write(1);
  c.ack(1);
  EXPECT_EQ(c.requests().peer->dest_qp, 9);
  EXPECT_EQ(other.requests().peer->dest_qp, 10);
}

TEST_P(Tracker, ConnectionsInLockstepArePairedByTheirPortsOrTheirManager) {
  for (const bool is_managed : {false, true}) {
    wire.frames.clear();
    Connection other{wire, {.sport = 50'001, .dest_qp = 8}};
    other.reply.dest_qp = 10;
    c.reply.sport = is_managed ? 60'000 : c.request.sport;
    other.reply.sport = is_managed ? 60'000 : other.request.sport;
    if (is_managed) {
      c.connect(1);
      other.connect(2);
    }
    c.write(0);
    other.write(0);
    other.ack(0);
    c.ack(0);
    EXPECT_EQ(c.requests().timing.round_trips().least, 3);
    EXPECT_EQ(other.requests().timing.round_trips().least, 1);
  }
}

TEST_P(Tracker, CountsCongestionSignals) {
  c.request.tos = 0x6a;
  start();
  c.request.tos = 0x6b;
  c.write(100);
  Roce cnp = c.reply;
  cnp.opcode = kCongestion;
  wire.send(cnp);
  wire.send(cnp);
  EXPECT_EQ(c.requests().counts.ecn_marks, 1);
  EXPECT_EQ(c.requests().tclass, 0x68);
  EXPECT_EQ(c.replies().counts.cnps, 2);
}

TEST(FlowTable, CountsThePacketsThatFindNoRoom) {
  FlowTracker tracker(2);
  for (const uint32_t qp : {1, 2, 3, 3, 1}) tracker.add({.bytes = Roce{.dest_qp = qp}.frame()});
  const Traffic traffic = tracker.traffic("");
  EXPECT_EQ(traffic.flows.size(), 2);
  EXPECT_EQ(traffic.frames.untracked, 2);
  EXPECT_EQ(roce_v2_packets(traffic.frames), 5);
}

}  // namespace
}  // namespace graylink::xdp::test
