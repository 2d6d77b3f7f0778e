// Feeds the XDP program through BPF_PROG_TEST_RUN, which needs privilege and no interface.
#include <algorithm>
#include <bit>
#include <map>
#include <thread>

#include <bpf/bpf.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sched.h>
#include <unistd.h>

#include "core/util/random.hpp"
#include "tests/xdp/frames.hpp"
#include "xdp/live_flows.hpp"

namespace graylink::xdp::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

uint32_t run(const LiveFlows& flows, const Bytes& frame) {
  bpf_test_run_opts test{.sz = sizeof test,
                         .data_in = frame.data(),
                         .data_size_in = static_cast<uint32_t>(frame.size())};
  EXPECT_EQ(bpf_prog_test_run_opts(flows.program_fd(), &test), 0) << frame.size() << " bytes";
  return test.retval;
}

void run(const LiveFlows& flows, Wire& wire) {
  for (const Timed& timed : std::exchange(wire.frames, {})) run(flows, timed.frame);
}

// Runs `work` on the nth of this process's CPUs, counting round.
template <class Work>
std::jthread on_cpu(int n, Work work) {
  return std::jthread([=] {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    const int chosen = n % CPU_COUNT(&cpus);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &cpus) && seen++ != chosen) CPU_CLR(cpu, &cpus);
    }
    sched_setaffinity(0, sizeof cpus, &cpus);
    work();
  });
}

class Live : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "loading an XDP program needs root";
  }

  Wire wire;
  Connection c{wire};
};

// Three connections between two hosts, mostly in order, with every kind of accident.
class Accidents {
 public:
  Accidents(uint64_t seed, const std::string& src, const std::string& dst) : random_(seed) {
    wire_.numbers_packets = random_.below(2) == 0;
    for (uint32_t i = 0; i < 3; ++i) {
      Connection& c = connections_.emplace_back(Connection{wire_, {src, dst, 50'000, 10 + i}});
      c.reply.dest_qp = 20 + i;
      c.request.sport = c.reply.sport = static_cast<uint16_t>(50'000 + random_.below(3));
      next_.push_back(std::array<uint32_t, 3>{0, 0xfffff8, 777'777}.at(random_.below(3)));
    }
  }

  // Some frames are cut short, as by a mirror. All have one time: XDP's clock is too coarse to
  // tell them apart.
  Wire play(int steps) {
    while (steps-- > 0) act(static_cast<uint8_t>(random_.next()));
    const int wrapping = random_.below(2) == 0 ? 0 : static_cast<int>(random_.below(kWrappings));
    Wire wire = wire_;
    for (Timed& timed : wire.frames) {
      timed = {wire.now, wrap(timed.frame, wrapping)};
      if (random_.below(20) == 0) timed.frame.resize(14 + random_.below(timed.frame.size() - 14));
    }
    return wire;
  }

 private:
  void act(uint8_t choice) {
    const size_t which = random_.below(connections_.size());
    Connection& c = connections_[which];
    uint32_t& next = next_[which];
    const auto recent = [&] { return next - 1 - static_cast<uint32_t>(random_.below(4)); };
    const auto one_of = [&](const Bytes& all) { return all.at(random_.below(all.size())); };
    const Bytes writes{kWriteOnly, kWriteFirst, kWriteMiddle, kWriteLast, kXrcBase + kSendOnly};
    switch (choice % 32) {
      case 0:
        next = recent();
        break;
      case 1:
        next += one_of({1, 2, 100}) << one_of({0, 0, 16});
        break;
      case 2:
        c.write(recent());
        break;
      case 3:
        c.ack(recent(), 0, one_of({kSequenceNakSyndrome, kRnrSyndrome, 0x61, 0x62, 0x63, 0x64}));
        break;
      case 4:
        c.read(std::exchange(next, next + 3), 3000);
        break;
      case 5:
        c.respond(recent(),
                  one_of({kResponseFirst, kResponseMiddle, kResponseLast, kResponseOnly}));
        break;
      case 6:
        if (!wire_.frames.empty()) wire_.frames.push_back(wire_.frames.back());
        break;
      case 7:
        (random_.below(2) == 0 ? c.request : c.reply).ttl = one_of({64, 61});
        break;
      case 8:
        c.request.tos = one_of({0, 2, 3});
        break;
      case 9:
        c.connect(static_cast<uint32_t>(random_.next()));
        break;
      case 10:
        wire_.send({c.request.src, c.request.dst, 1, 30, static_cast<uint8_t>(random_.next())});
        break;
      case 11:
        wire_.frames.push_back({0, pfc_frame(choice, {1, 0, 1, 0, 1})});
        break;
      default:
        c.write(next++, one_of(writes));
        if (choice % 2 == 0) c.ack(next - 1, next);
    }
  }

  Random random_;
  Wire wire_;
  std::vector<Connection> connections_;
  std::vector<uint32_t> next_;
};

template <class Counts>
std::vector<uint64_t> words_of(const Counts& counts) {
  const auto words = std::bit_cast<std::array<uint64_t, sizeof counts / 8>>(counts);
  return {words.begin(), words.end()};
}

// Every count of every flow, and whom it is paired with.
std::map<std::string, std::vector<uint64_t>> counts_of(const Traffic& traffic,
                                                       const std::string& host) {
  std::map<std::string, std::vector<uint64_t>> all;
  for (const FlowSummary& flow : traffic.flows) {
    const std::string src = to_string(flow.key.src);
    if (src != host && to_string(flow.key.dst) != host) continue;
    std::vector<uint64_t>& words = all[src + " " + std::to_string(flow.key.dest_qp)];
    words = words_of(flow.counts);
    words.push_back(flow.peer ? flow.peer->dest_qp : 0);
  }
  return all;
}

TEST_F(Live, CountsWhatUserSpaceCounts) {
  LiveFlows flows({.max_flows = 4096});
  FrameCounts expected_frames{};
  int cases = 0;
  const auto agrees = [&] {
    // Each case has hosts of its own, so that one program serves them all.
    ++cases;
    const std::string net = fmt::format(fmt::runtime(cases % 3 == 0 ? "fd00:{}:{}::" : "10.{}.{}."),
                                        cases / 256, cases % 256);
    Accidents accidents(*rc::gen::noShrink(rc::gen::arbitrary<uint64_t>()) + cases, net + "1",
                        net + "2");
    const Wire sent = accidents.play(*rc::gen::noShrink(rc::gen::inRange(1, 200)));

    const Clock::time_point start = Clock::now();
    for (const Timed& timed : sent.frames) EXPECT_EQ(run(flows, timed.frame), XDP_PASS);
    const bool took_under_a_tick = Clock::now() - start < jiffy();

    const Traffic expected = sent.traffic();
    const Traffic live = flows.traffic("");
    add(expected_frames, expected.frames);
    EXPECT_EQ(words_of(live.frames), words_of(expected_frames));
    RC_PRE(took_under_a_tick);
    auto live_counts = counts_of(live, net + "1");
    for (const auto& [flow, counts] : counts_of(expected, net + "1")) {
      EXPECT_EQ(live_counts[flow], counts) << flow;
    }
    return !HasFailure();
  };
  EXPECT_TRUE(rc::check(agrees));
}

TEST_F(Live, ParsesDamagedFramesAsUserSpaceDoes) {
  LiveFlows flows({});
  FrameCounts expected{};
  EXPECT_TRUE(rc::check([&] {
    Random random(*rc::gen::noShrink(rc::gen::arbitrary<uint64_t>()));
    Wire damaged;
    for (int i = 0; i < 20; ++i) {
      const Roce packet = i % 2 == 0 ? Roce{} : Roce{.src = "fd00::1", .dst = "fd00::2"};
      Bytes frame = wrap(packet.frame(), static_cast<int>(random.below(kWrappings)));
      for (int hit = 0; hit < 3; ++hit) {
        frame[random.below(frame.size())] ^= static_cast<uint8_t>(1 << random.below(8));
      }
      damaged.frames.push_back({0, frame});
    }
    add(expected, damaged.traffic().frames);
    run(flows, damaged);
    RC_ASSERT(words_of(flows.traffic("").frames) == words_of(expected));
  }));
}

TEST_F(Live, TimesARequestWhoseAckArrivesOnAnotherCpu) {
  LiveFlows flows({});
  for (uint32_t psn = 0; psn < 12; psn += 3) {
    c.writes({psn, psn + 1, psn + 2});
    on_cpu(0, [&] { run(flows, wire); });
    std::this_thread::sleep_for(25ms);
    c.ack(psn + 2);
    on_cpu(1, [&] { run(flows, wire); });
  }
  const Timing timing = flows.traffic("").flows.at(0).timing;
  EXPECT_EQ(timing.round_trips().count, 4);
  EXPECT_GE(timing.round_trips().least, 25'000);
  EXPECT_EQ(timing.completions().count, 4);
}

TEST_F(Live, KnowsATimeoutAndDoesNotTimeTheResend) {
  LiveFlows flows({});
  c.write(1);
  run(flows, wire);
  std::this_thread::sleep_for(40ms);
  c.write(1);
  c.ack(1);
  run(flows, wire);
  const FlowSummary flow = flows.traffic("").flows.at(0);
  EXPECT_TRUE(flow.answered);
  EXPECT_EQ(flow.counts.timeouts, 1);
  EXPECT_EQ(flow.timing.round_trips().count + flow.timing.completions().count, 0);
}

TEST_F(Live, LosesNoCountWhenCpusShareFlows) {
  LiveFlows flows({});
  for (uint32_t i = 0; i < 20'000; ++i) wire.send({.dest_qp = 2 + i / 20, .psn = i});
  const auto feed = [&] {
    for (const Timed& timed : wire.frames) run(flows, timed.frame);
  };
  {
    const std::jthread other = on_cpu(0, feed);
    on_cpu(1, feed);
  }
  const Traffic traffic = flows.traffic("");
  EXPECT_EQ(traffic.flows.size(), 1000);
  EXPECT_TRUE(std::ranges::all_of(traffic.flows, [](auto& f) { return f.counts.packets == 40; }));
}

TEST_F(Live, CountsOverflowsAndGivesIdlePlacesToNewFlows) {
  LiveFlows flows({.max_flows = 2, .idle_time = 0ms});
  for (const uint32_t qp : {11, 12, 13, 13}) run(flows, Roce{.dest_qp = qp}.frame());
  EXPECT_EQ(flows.traffic("").frames.untracked, 2);

  flows.poll();
  flows.poll();
  for (const uint32_t qp : {13, 14}) run(flows, Roce{.dest_qp = qp}.frame());
  const Traffic traffic = flows.traffic("");
  EXPECT_EQ(traffic.frames.untracked, 2);
  ASSERT_EQ(traffic.flows.size(), 4);
  EXPECT_TRUE(std::ranges::all_of(traffic.flows, [](auto& f) { return f.counts.packets == 1; }));
}

TEST_F(Live, CountsAJumboFrameWholeAndDropsItOnlyIfTold) {
  const Bytes frame = Roce{.payload = Bytes(8192)}.frame();
  LiveFlows flows({.max_flows = 1, .drops_packets = true});
  EXPECT_EQ(run(flows, frame), XDP_DROP);
  EXPECT_EQ(flows.traffic("").flows.at(0).counts.bytes, frame.size());
}

}  // namespace
}  // namespace graylink::xdp::test
