// Evidence over time: series, clocks, faults that come and go, and the monitor.
#include <gtest/gtest.h>

#include "core/monitor.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

TEST(Series, KeepsEveryCountInOrderWithinItsBoundForAnySeed) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const Retention retention{2 + random() % 10, seed % 2 == 0};
    Series<Tally> series;
    for (int i = 0; i < 200; ++i)
      series.add(static_cast<Tick>(random() % 3000), {.sent = 1}, retention);
    double sent = 0;
    Tick before = -1;
    for (const Slice<Tally>& slice : series.slices()) {
      EXPECT_GT(slice.first, std::exchange(before, slice.last)) << "seed " << seed;
      sent += slice.sum.sent;
    }
    EXPECT_EQ(sent, 200);
    EXPECT_LE(series.slices().size(), retention.most_slices);
  }
}

TEST(Series, ABriefDelayOutlastsAnyLengthOfSteadyTimeForAnySeed) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    const int begin = static_cast<int>(random() % 3000);
    Series<Tally> series;
    for (int second = 0; second < 3600; ++second) {
      const bool is_slow = (second >= begin && second < begin + 10) || random() % 50 == 0;
      series.add(10 * second, {.sent = 1, .timed = 1, .low_us = is_slow ? 30.0F : 10.0F}, {32},
                 contrast);
    }
    const auto is_episode = [&](const Slice<Tally>& it) {
      return it.sum.low_us == 30 && it.first <= 10 * begin && it.last >= 10 * (begin + 9);
    };
    EXPECT_TRUE(std::ranges::any_of(series.slices(), is_episode)) << "seed " << seed;
  }
}

TEST(Clocks, AStepInARecordingIsTakenOutAndAPauseIsNot) {
  for (const double step : {-600.0, 600.0, 0.0}) {
    Clocks clocks;
    Tick last = 0;
    for (int second = 0; second < 60; ++second) {
      for (const uint32_t steady : {1, 2}) clocks.stamp(steady, 1e9 + second);
      if (step != 0 || second < 10 || second > 40)
        last = clocks.stamp(0, 1e9 + second + (second > 9 ? step : 0));
    }
    const Timeline timeline = clocks.align();
    EXPECT_EQ(timeline.span.length(), 591) << step;
    EXPECT_EQ(timeline.shifts[0](last), 590) << step;
    EXPECT_EQ(timeline.shifts[0](0), 0) << step;
  }
}

TEST(Clocks, LiveRecordsStayInOrderThroughStepsEitherWay) {
  for (const double step : {-3600.0, 3600.0}) {
    Clocks clocks;
    Tick tick = 0;
    for (int second = 0; second < 20; ++second)
      tick = clocks.stamp(0, 1e9 + second + (second > 9 ? step : 0), 10 * second);
    EXPECT_EQ(tick + clocks.shift(0), 190);
  }
}

class OverTime : public testing::Test {
 protected:
  OverTime() { fabric.probes = 5; }

  // One second of probes. Each host's clock is an hour from the next one's.
  std::vector<Observation> second() {
    ++now;
    std::vector<Observation> observations = fabric.probe();
    std::erase_if(observations, [&](const Observation& o) {
      return o.src == dead || std::ranges::count(*o.path, drained, &Hop::name) > 0 ||
             std::ranges::count(*o.return_path, drained, &Hop::name) > 0;
    });
    for (Observation& o : observations) {
      o.t = now + 3600 * o.src[3];
      if (o.dst != dead) continue;
      o.lost = o.sent;
      o.lost_forward = o.lost_return = 0;
      o.rtt_us.clear();
    }
    return observations;
  }

  void record(int seconds) {
    while (seconds-- > 0) std::ranges::move(second(), std::back_inserter(recording));
  }

  void watch(int seconds) {
    while (seconds-- > 0) {
      for (const Observation& o : second()) monitor.add(o, now);
      latest = monitor.update(now);
      opened.insert(opened.end(), latest.opened.begin(), latest.opened.end());
      closed.insert(closed.end(), latest.closed.begin(), latest.closed.end());
    }
  }

  Finding only_finding() const {
    const Verdict verdict = fabric.diagnose(recording);
    EXPECT_EQ(verdict.findings.size(), 1);
    return verdict.findings.at(0);
  }

  Fabric fabric{4, 2, 2};
  const Link up{"leaf1", "spine2"};
  const Link down{"spine2", "leaf1"};
  std::string dead;
  std::string drained;  // a switch
  double now = 0;
  std::vector<Observation> recording;
  Monitor monitor{fabric.topology};
  Monitor::Update latest;
  std::vector<Finding> opened;
  std::vector<Finding> closed;
};

TEST_F(OverTime, ADelayThatCameAndWentIsFoundWithItsTimes) {
  record(7);
  fabric.faults[up].delay_us = 3;
  record(6);
  fabric.faults.clear();
  record(5);
  const Finding finding = only_finding();
  EXPECT_EQ(suspects_of(finding), std::set{label(up)});
  EXPECT_NEAR(*finding.ended - *finding.began, 5, 1.1);
}

TEST_F(OverTime, ATenSecondDelayInALongRecordingIsFoundWithItsTimes) {
  record(130);
  fabric.faults[up].delay_us = 20;
  record(10);
  fabric.faults.clear();
  record(100);
  const Finding finding = only_finding();
  EXPECT_EQ(finding.suspect.label(), label(up));
  EXPECT_NEAR(finding.ended.value_or(0) - finding.began.value_or(0), 10, 1.5);
}

TEST_F(OverTime, AllLinksSlowingDownTogetherIsNotHealthy) {
  record(10);
  for (LinkId link = 0; link < fabric.topology.link_count(); ++link) {
    const Suspect ends = Suspect::of_link(fabric.topology, link);
    fabric.faults[{ends.from, ends.to}].delay_us = 4 * fabric.link_us;
  }
  record(10);
  const Verdict verdict = fabric.diagnose(recording);
  EXPECT_EQ(verdict.status, Status::unknown);
  EXPECT_TRUE(verdict.reason.starts_with("round trips were slower than at other times from 10 s"))
      << verdict.reason;
}

TEST_F(OverTime, ALinkWhoseProbesStopIsUnmeasuredUntilTheyAreBack) {
  watch(5);
  fabric.faults[up].delay_us = 20;
  watch(6);
  ASSERT_EQ(opened.size(), 1);
  drained = up.second;
  watch(25);
  ASSERT_EQ(closed.size(), 1);
  EXPECT_EQ(closed[0].outcome, Finding::Outcome::unmeasured);
  EXPECT_EQ(std::ranges::count(latest.verdict.unobserved, opened[0].suspect.id), 1);
  drained.clear();
  fabric.faults.clear();
  watch(12);
  ASSERT_EQ(closed.size(), 2);
  EXPECT_EQ(std::pair(closed[1].id, closed[1].outcome),
            std::pair(opened[0].id, Finding::Outcome::recovered));
}

TEST_F(OverTime, LossInOutagesIsOneFlappingCable) {
  for (int cycle = 0; cycle < 3; ++cycle) {
    fabric.faults = {{up, {.loss = 1}}, {down, {.loss = 1}}};
    record(1);
    fabric.faults.clear();
    record(3);
  }
  const Finding finding = only_finding();
  EXPECT_EQ(suspects_of(finding), (std::set{label(up), label(down)}));
  EXPECT_EQ(finding.cause, Cause::flap);
}

TEST_F(OverTime, OutagesThatAreCountedWithTheRepliesAfterThemAreAFlapToo) {
  for (int cycle = 0; cycle < 3; ++cycle) {
    fabric.faults = {{up, {.loss = 1}}, {down, {.loss = 1}}};
    for (Observation& o : second()) {
      o.lost_in_runs = o.lost;
      o.sent *= 2;
      recording.push_back(std::move(o));
    }
    fabric.faults.clear();
    record(3);
  }
  EXPECT_EQ(only_finding().cause, Cause::flap);
}

TEST(Outages, RepliesBetweenThemDoNotClearTheWayBackForAnySeed) {
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    Fabric fabric(3, 2, 2, seed);
    const Link up{"leaf2", "spine2"};
    const Link down{"spine2", "leaf2"};
    fabric.faults = {{up, {.loss = 1}}, {down, {.loss = 1}}};
    std::vector<Observation> observations = fabric.probe();
    for (Observation& o : observations) {
      const auto passes = [&](const std::string& name) {
        return std::ranges::count(o.path.value(), name, &Hop::name) > 0;
      };
      (passes(up.first) && passes(up.second) ? o.lost_forward : o.lost_return) = o.lost;
      o.lost_in_runs = o.lost;
      o.sent *= 3;
    }
    const Verdict verdict = fabric.diagnose(observations);
    ASSERT_EQ(verdict.findings.size(), 1) << seed;
    EXPECT_EQ(suspects_of(verdict.findings[0]), (std::set{label(up), label(down)})) << seed;
  }
}

TEST(SoftwareStamps, AHostWithFewRoundTripsIsNotSlowForAnySeed) {
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    Fabric fabric(3, 2, 2, seed);
    fabric.probes = 8;
    std::mt19937 random(seed);
    std::vector<Observation> observations = fabric.probe();
    for (Observation& o : observations) {
      o.clock = Observation::Clock::software;
      if (o.src == Fabric::nic(0) || o.dst == Fabric::nic(0)) o.rtt_us.resize(1);
      for (double& us : o.rtt_us) us += 400 + std::exponential_distribution(1 / 800.0)(random);
    }
    EXPECT_TRUE(fabric.diagnose(observations).findings.empty()) << seed;
  }
}

TEST(SoftwareStamps, TheLuckiestFlowsOfTwoHostsAreNotTheirNormalForAnySeed) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    Fabric fabric(1, 0, 2, seed);
    fabric.probes = 4;
    std::mt19937 random(seed);
    std::vector<Observation> observations = fabric.probe();
    for (Observation& o : observations) {
      o.clock = Observation::Clock::software;
      // A round trip is quick only if it finds both CPUs awake.
      for (double& us : o.rtt_us) {
        us = std::bernoulli_distribution(0.15)(random)
                 ? std::normal_distribution(600.0, 60.0)(random)
                 : std::normal_distribution(1500.0, 200.0)(random);
      }
    }
    EXPECT_TRUE(fabric.diagnose(observations).findings.empty()) << seed;
  }
}

TEST(SoftwareStamps, OneSlowMomentAsANicArrivesOpensNothingAndALastingDelayDoes) {
  for (const bool lasts : {false, true}) {
    Fabric fabric(3, 2, 2);
    fabric.probes = 2;
    Monitor monitor(fabric.topology);
    size_t opened = 0;
    for (int now = 0; now < 16; ++now) {
      for (Observation& o : fabric.probe()) {
        const bool is_its = o.src == Fabric::nic(0) || o.dst == Fabric::nic(0);
        if (is_its && now < 8) continue;
        o.t = now;
        o.clock = Observation::Clock::software;
        for (double& us : o.rtt_us) us += is_its && (lasts || now == 8) ? 3000 : 1000;
        monitor.add(o, now);
      }
      opened += monitor.update(now).opened.size();
    }
    EXPECT_EQ(opened, lasts ? 1 : 0);
  }
}

TEST(SoftwareStamps, ADelayThatManyOtherFlowsShareWaitsUntilTheyAreCalm) {
  Fabric fabric(3, 2, 2);
  Monitor monitor(fabric.topology);
  size_t opened = 0;
  for (int now = 0; now < 12; ++now) {
    const bool is_noisy = now < 6;
    size_t index = 0;
    for (Observation& o : fabric.probe()) {
      const bool is_its = o.src == Fabric::nic(0) || o.dst == Fabric::nic(0);
      const bool is_odd = index++ / 2 % 5 == 0 && is_noisy;
      o.t = now;
      o.clock = Observation::Clock::software;
      for (double& us : o.rtt_us) us += is_its || is_odd ? 2000 : 1000;
      monitor.add(o, now);
    }
    opened += monitor.update(now).opened.size();
    EXPECT_FALSE(is_noisy && opened > 0) << now;
  }
  EXPECT_EQ(opened, 1);
}

TEST_F(OverTime, AnAgentThatDiesIsItsHostAndOneThatRestartsIsNothing) {
  record(5);
  dead = "gpu3/nic0";
  record(4);
  EXPECT_EQ(only_finding().suspect.label(), "host gpu3");
  dead.clear();
  record(5);
  EXPECT_TRUE(fabric.diagnose(recording).findings.empty());
}

TEST_F(OverTime, ALongCableIsNormalAndAChangeOnItIsNot) {
  fabric.faults = {{up, {.delay_us = 6}}, {down, {.delay_us = 6}}};
  record(6);
  EXPECT_EQ(fabric.diagnose(recording).status, Status::healthy);
  fabric.faults[up].delay_us += 2.5;
  record(6);
  const Finding finding = only_finding();
  EXPECT_EQ(suspects_of(finding), std::set{label(up)});
  EXPECT_NEAR(*finding.added_delay_us, 2.5, 0.5);
}

TEST_F(OverTime, AFindingOpensOnceKeepsItsIdAndClosesOnce) {
  for (const Impairment fault : {Impairment{.delay_us = 3}, Impairment{.loss = 0.1}}) {
    opened = closed = {};
    watch(4);
    EXPECT_EQ(latest.verdict.status, Status::healthy);
    fabric.faults[up] = fault;
    watch(5);
    ASSERT_EQ(opened.size(), 1);
    watch(5);
    ASSERT_EQ(latest.verdict.findings.size(), 1);
    EXPECT_EQ(latest.verdict.findings[0].id, opened[0].id);
    EXPECT_EQ(suspects_of(latest.verdict.findings[0]), std::set{label(up)});
    fabric.faults.clear();
    watch(10);
    EXPECT_EQ(opened.size(), 1);
    EXPECT_EQ(closed.size(), 1);
    EXPECT_TRUE(latest.verdict.findings.empty());
  }
}

TEST(Monitor, TwoNicsThatWereFirstKnownByTheirCountersAreOneCableOnceTheyMeet) {
  Monitor monitor{Topology()};
  for (const char* nic : {"a/nic0", "b/nic0"})
    monitor.add(PortRecord{.t = 0, .interval_s = 1, .node = nic}, 0);
  Verdict verdict = monitor.update(0).verdict;
  for (int now = 1; now < 8; ++now) {
    for (uint16_t port = 50'000; port < 50'004; ++port) {
      monitor.add(Observation{.kind = Observation::Kind::probe,
                              .t = static_cast<double>(now),
                              .src = "a/nic0",
                              .dst = "b/nic0",
                              .sport = port,
                              .sent = 50,
                              .lost = 5,
                              .lost_forward = 5,
                              .lost_return = 0},
                  now);
    }
    verdict = monitor.update(now).verdict;
  }
  EXPECT_EQ(verdict.fabric->link_count(), 2);
}

TEST_F(OverTime, HistoryShowsARestartedMonitorThatACableHasChanged) {
  watch(14);
  const std::vector<CableHistory> history = monitor.history();
  ASSERT_EQ(history.size(), fabric.topology.link_count() / 2);
  fabric.faults = {{up, {.delay_us = 6}}, {down, {.delay_us = 6}}};
  monitor = Monitor(fabric.topology);
  watch(4);
  EXPECT_TRUE(opened.empty()) << "without it, this is a long cable";
  monitor = Monitor(fabric.topology);
  monitor.restore(history);
  watch(4);
  EXPECT_EQ(opened.size(), 2);
}

TEST_F(OverTime, ASwitchThatStaysSlowDoesNotChangeTheCablesHistory) {
  const Link in{"spine1", "leaf2"};
  fabric.faults = {{in, {.delay_us = 3}}, {{"leaf2", "spine1"}, {.delay_us = 3}}};
  watch(14);
  const std::vector<CableHistory> before = monitor.history();
  // The port with the long cable is a little less slow, which must not shorten that cable.
  fabric.faults[in].delay_us += 68;
  for (const char* from : {"spine2", "gpu3/nic0", "gpu4/nic0"})
    fabric.faults[{from, "leaf2"}].delay_us = 72;
  watch(60);
  const std::vector<CableHistory> after = monitor.history();
  ASSERT_EQ(after.size(), before.size());
  for (size_t i = 0; i < after.size(); ++i)
    EXPECT_NEAR(after[i].small_us, before[i].small_us, 0.15) << after[i].cable;
  ASSERT_EQ(latest.verdict.findings.size(), 1);
  EXPECT_EQ(latest.verdict.findings[0].suspect.label(), "switch leaf2");
}

TEST_F(OverTime, PeriodsCountEachPacketOnceAndSpareTheLinksBesideAFault) {
  fabric.faults[up].loss = 0.3;
  watch(4);
  const LinkId bad = latest.verdict.findings.at(0).suspect.id;
  const std::vector<LinkReading> links = latest.verdict.periods.at(0).links;
  for (LinkId link = 0; link < links.size(); ++link) EXPECT_EQ(links[link].lost > 0, link == bad);
  EXPECT_EQ(monitor.update(now + 0.1).verdict.periods.at(0).links[bad].packets, 0);
}

TEST_F(OverTime, IdleFlowsAreForgottenAndTheirIdsRefused) {
  const Observation like = second().back();
  const Monitor::FlowId id = monitor.flow(like, now);
  EXPECT_TRUE(monitor.add(id, Tally::of(like), now));
  EXPECT_EQ(monitor.update(now += 400).verdict.status, Status::unknown);
  EXPECT_FALSE(monitor.add(id, Tally::of(like), now));
  watch(4);
  EXPECT_EQ(latest.verdict.status, Status::healthy);
}

}  // namespace
}  // namespace graylink::synthetic
