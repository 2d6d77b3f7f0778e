// The parts of the prober that are driven by hand: messages, the ledger and the path tracer.
#include <deque>
#include <set>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "verbs/outstanding_probes.hpp"
#include "verbs/path_tracer.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Type = ProbeMessage::Type;

constexpr Time kStart{1h};

RC_GTEST_PROP(ProbeMessage, SurvivesTheWire,
              (uint64_t key, uint32_t number, uint16_t port_slot, uint8_t byte)) {
  const ProbeMessage message{
      Type::follow_up,       key,       number, ~number, byte, ~key, number / 3, port_slot, byte, 7,
      {number + 1, key / 5}, number / 7};
  RC_ASSERT(ProbeMessage::decode(message.encode()) == message);
}

RC_GTEST_PROP(ProbeMessage, RefusesAnotherLayout, ()) {
  MessageBytes bytes = ProbeMessage{}.encode();
  bytes.at(*rc::gen::inRange(0, 4)) ^= *rc::gen::nonZero<uint8_t>();
  RC_ASSERT(!ProbeMessage::decode(bytes));
}

RC_GTEST_PROP(SelectiveAck, RememberTheLast64InAnyOrderAcrossWrap,
              (const std::vector<uint8_t>& offsets)) {
  constexpr uint32_t kBase = UINT32_MAX - 100;
  SelectiveAck sack;
  std::set<int> arrived;
  for (const int offset : offsets) {
    const bool in_window = arrived.empty() || offset > *arrived.rbegin() - 64;
    const bool is_new = sack.add(kBase + offset);
    if (in_window) RC_ASSERT(is_new == arrived.insert(offset).second);
  }
  for (int offset = 0; offset < 256 && !arrived.empty(); ++offset) {
    const int age = *arrived.rbegin() - offset;
    const auto expected =
        age >= 0 && age < 64 ? std::optional(arrived.contains(offset)) : std::nullopt;
    RC_ASSERT(sack.arrived(kBase + offset) == expected);
  }
}

std::vector<Observation> settled(OutstandingProbes& ledger, Clock::duration after,
                                 bool last = false) {
  std::vector<Observation> out;
  ledger.settle(kStart + after, last);
  ledger.take(out);
  return out;
}

TEST(OutstandingProbes, SplitsTheRoundTripAcrossAWrappingCounter) {
  OutstandingProbes ledger({}, 4096, NicClock{.khz = 500'000, .mask = 0xFFFF});
  ledger.posted(kStart, 14us);
  ledger.answered({.type = Type::follow_up, .responder_ns = 30'000}, kStart + 45us, 1);
  ledger.answered({.type = Type::stamped_reply}, kStart + 50us, (60'000 + 18'000) & 0xFFFF);
  EXPECT_TRUE(settled(ledger, 1ms).empty());
  ledger.departed(0, 60'000);

  const Observation o = settled(ledger, 1ms).at(0);
  EXPECT_THAT(o.rtt_us, ElementsAre(6));
  EXPECT_THAT(o.responder_us, ElementsAre(30));
  EXPECT_THAT(o.prober_us, ElementsAre(14));
}

TEST(OutstandingProbes, ALostFollowUpOrAResetClockCostsASampleAndIsNotLoss) {
  OutstandingProbes ledger({}, 4096, NicClock{.khz = 1'000'000, .mask = UINT64_MAX});
  for (const uint32_t sequence : {0, 1}) {
    ledger.posted(kStart, 0ns);
    ledger.departed(sequence, 1'000'000'000);
    ledger.answered({.type = Type::stamped_reply, .sequence = sequence}, kStart + 50us, 5);
  }
  ledger.answered({.type = Type::follow_up, .sequence = 1}, kStart + 60us, 6);
  const std::vector<Observation> both = settled(ledger, OutstandingProbes::kTimeout);
  ASSERT_EQ(both.size(), 2);
  for (const Observation& o : both) {
    EXPECT_EQ(std::tuple(o.sent, o.lost, o.rtt_us.size()), std::tuple(1, 0, 0));
  }
}

TEST(OutstandingProbes, WaitsForALaterReplyBeforeGivingUpOnDirection) {
  OutstandingProbes ledger({}, 4096, std::nullopt);
  ledger.posted(kStart, 0ns);
  EXPECT_TRUE(settled(ledger, OutstandingProbes::kTimeout - 1ms, true).empty());
  EXPECT_TRUE(settled(ledger, OutstandingProbes::kTimeout).empty());
  const Observation o = settled(ledger, OutstandingProbes::kLongestWait).at(0);
  EXPECT_EQ(std::tuple(o.lost, o.lost_forward, o.lost_return), std::tuple(1, 0, 0));
}

TEST(OutstandingProbes, ALateReplyIsNotLossAndNorIsDoubtAtTheEnd) {
  OutstandingProbes ledger({}, 4096, std::nullopt);
  ledger.posted(kStart, 0ns);
  EXPECT_TRUE(settled(ledger, 2s).empty());
  ledger.answered({.type = Type::reply}, kStart + 2s, 0);
  EXPECT_EQ(settled(ledger, 2s).at(0).lost, 0);
  ledger.posted(kStart + 2s, 0ns);
  EXPECT_TRUE(settled(ledger, 2s + OutstandingProbes::kTimeout, true).empty());
  EXPECT_TRUE(ledger.idle());
}

TEST(OutstandingProbes, CountsTheLossesThatComeFourOrMoreInARow) {
  for (const auto& [fates, in_runs] : {std::pair{"+---+---+-+", 0},
                                       {"+----+-+", 4},
                                       {"-----+", 5},
                                       {"+-+----", 4},
                                       {"+----+---", 4}}) {
    OutstandingProbes ledger({}, 4096, std::nullopt);
    for (const char fate : std::string_view(fates)) {
      const uint32_t sequence = ledger.next_sequence();
      ledger.posted(kStart, 0ns);
      if (fate == '+') ledger.answered({.type = Type::reply, .sequence = sequence}, kStart, 0);
    }
    const std::vector<Observation> both = settled(ledger, OutstandingProbes::kLongestWait);
    EXPECT_EQ(both.at(0).lost_in_runs + both.at(1).lost_in_runs, in_runs) << fates;
  }
}

// Routers that answer at once, unless their name is empty.
class Tracing : public testing::Test {
 protected:
  class Socket final : public TracerouteSocket {
   public:
    explicit Socket(Tracing& network) : network_(network) {}
    int fd() const override { return -1; }
    void send(uint8_t ttl) override {
      network_.sent.emplace_back(network_.now, ttl);
      const std::string& router = network_.routers.at(ttl - 1);
      if (!router.empty())
        answer_ = {router, network_.quotes_enough ? std::optional(ttl) : std::nullopt};
    }
    std::optional<Answer> receive() override { return std::exchange(answer_, std::nullopt); }

   private:
    Tracing& network_;
    std::optional<Answer> answer_;
  };

  std::vector<Path> run_for(Clock::duration time) {
    for (const Time end = now + time; now < end; now += 5ms) tracer.step(now);
    std::vector<Observation> out;
    tracer.take(out);
    std::vector<Path> paths;
    paths.reserve(out.size());
    for (const Observation& o : out) paths.push_back(*o.path);
    return paths;
  }

  Time now = kStart;
  std::vector<std::string> routers{"r1", "r2", "r3"};
  bool quotes_enough = true;
  std::vector<std::pair<Time, int>> sent;
  PathTracer tracer{[this](const FlowHeaders&) { return std::make_unique<Socket>(*this); }};
  const FlowHeaders flow{.dst = "b", .sport = 50000};
  const Path whole{{"r1"}, {"r2"}, {"r3"}};
};

TEST_F(Tracing, IsPacedAndStopsShortOfTheNic) {
  quotes_enough = false;
  for (uint16_t sport = 1; sport <= 30; ++sport) tracer.watch({.dst = "b", .sport = sport}, 3, now);
  EXPECT_EQ(run_for(5s), std::vector(30, whole));
  ASSERT_EQ(sent.size(), 90);
  for (size_t i = 1; i < sent.size(); ++i)
    EXPECT_GE(sent[i].first - sent[i - 1].first, PathTracer::kPace);
}

TEST_F(Tracing, ASilentHopIsUnknownAndRetriedLessAndLess) {
  routers[1] = "";
  tracer.watch(flow, 3, now);
  EXPECT_THAT(run_for(10s), ElementsAre(Path{{"r1"}, {}, {"r3"}}));
  EXPECT_THAT(sent.size(), testing::AllOf(testing::Ge(5), testing::Le(8)));
  routers[1] = "r2";
  EXPECT_THAT(run_for(20s), ElementsAre(whole));
}

TEST_F(Tracing, IsCachedThenRefreshedAndReportsOnlyChanges) {
  tracer.watch(flow, 3, now);
  EXPECT_THAT(run_for(50s), ElementsAre(whole));
  tracer.watch(flow, 3, now);
  EXPECT_EQ(sent.size(), 3);
  EXPECT_THAT(run_for(50s), ElementsAre());
  EXPECT_EQ(sent.size(), 6);
  routers[1] = "other";
  tracer.watch(flow, 3, now);
  EXPECT_THAT(run_for(50s), ElementsAre(Path{{"r1"}, {"other"}, {"r3"}}));
  run_for(10min);
  EXPECT_EQ(sent.size(), 9) << "a flow that is no longer used is still traced";
}

TEST_F(Tracing, AFlowWithNoRepliesBorrowsItsLengthFromAnother) {
  tracer.watch(flow, std::nullopt, now);
  EXPECT_THAT(run_for(1s), ElementsAre());
  tracer.watch({.dst = "b", .sport = 1}, 3, now);
  tracer.watch(flow, std::nullopt, now);
  EXPECT_THAT(run_for(1s), ElementsAre(whole, whole));
}

}  // namespace
}  // namespace graylink::verbs
