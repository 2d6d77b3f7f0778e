// Cables that have lost a part of their rate, while a job runs over them.
#include <gmock/gmock.h>

#include "core/diagnose.hpp"
#include "core/headline.hpp"
#include "core/monitor.hpp"
#include "sim/score.hpp"
#include "sim/simulation.hpp"

namespace graylink::sim {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Ge;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Le;
using testing::Not;

Scenario small_and_busy(Workload workload, uint64_t seed = 1) {
  return {.fabric = {.shape = "leaf-spine:4x4"}, .seed = seed, .seconds = 3, .workload = workload};
}

Scenario with(Scenario scenario, FaultKind kind, double size) {
  scenario.faults = {{.kind = kind, .size = size, .spares_nics = true}};
  return scenario;
}

using Hops = std::vector<std::pair<std::string, std::string>>;

// What crossing one of some hops does to large probes and to trains, from a time on.
struct Slowing {
  Hops hops;
  double extra_us = 0;
  double train_us = 0.083 + extra_us;  // at the least
  int from_second = 0;

  void apply(const Simulation& simulation, Record& record, size_t index) const {
    auto* probe = std::get_if<Observation>(&record);
    if (probe == nullptr || probe->size != kSizes[1]) return;
    const Fabric& fabric = simulation.fabric();
    const Flow& flow = simulation.flows()[index];
    for (const auto& [leg, trains] :
         {std::pair{&flow.out, &probe->train_us}, {&*flow.back, &probe->return_train_us}}) {
      for (const LinkId link : leg->taken) {
        const std::pair hop(fabric.name(fabric.from(link)), fabric.name(fabric.to(link)));
        if (std::ranges::count(hops, hop) == 0) continue;
        for (double& us : probe->rtt_us) us += extra_us;
        for (double& us : *trains) us = std::max(us, train_us);
      }
    }
  }
};

Verdict verdict_on(Simulation& simulation, const Slowing& slowing = {}) {
  Evidence evidence;
  simulation.tell_paths([&](const Record& record, size_t /*flow*/) { evidence.add(record); });
  for (int second = 0; second < simulation.scenario().seconds; ++second) {
    simulation.step({second + 0.0, second + 1.0}, [&](Record record, size_t index) {
      if (second >= slowing.from_second) slowing.apply(simulation, record, index);
      evidence.add(record);
    });
  }
  return diagnose(evidence, simulation.fabric().topology);
}

Hops cables_of_spine2() {
  Hops hops;
  for (const char* leaf : {"leaf1", "leaf2", "leaf3", "leaf4"}) {
    hops.emplace_back(leaf, "spine2");
    hops.emplace_back("spine2", leaf);
  }
  return hops;
}

std::vector<Finding> of_cause(Verdict verdict, Cause cause) {
  std::erase_if(verdict.findings, [&](const Finding& it) { return it.cause != cause; });
  return verdict.findings;
}

TEST(Capacity, HalfAndAQuarterOfTheRateAreMeasuredUnderEveryWorkload) {
  for (uint64_t seed = 0; seed < kWorkloadNames.size(); ++seed) {
    const double gbps = seed % 2 == 0 ? 200 : 100;
    Scenario scenario = small_and_busy(static_cast<Workload>(seed), seed);
    scenario.seconds = 10;
    scenario.fabric.cut_through = scenario.counters = seed % 3 == 0;
    scenario.switch_speeds = false;
    Simulation simulation(with(scenario, FaultKind::reduced_rate, gbps));
    const std::vector<Finding> slow = of_cause(verdict_on(simulation), Cause::reduced_rate);
    ASSERT_EQ(slow.size(), 1) << seed;
    EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact) << seed;
    EXPECT_NEAR(slow[0].rate_gbps.value_or(0), gbps, 0.2 * gbps) << seed;
    EXPECT_THAT(headline_of(slow[0]), HasSubstr("of 400 Gb/s"));
  }
}

TEST(Capacity, AHealthyVerdictSaysWhatWouldHaveShown) {
  const auto least_loss = [](double noise_us, Paths paths) {
    Scenario scenario = small_and_busy(Workload::ring);
    scenario.stamp_noise_us = noise_us;
    scenario.paths = paths;
    scenario.counters = true;
    Simulation simulation(scenario);
    const Verdict verdict = verdict_on(simulation);
    EXPECT_EQ(verdict.status, Status::healthy);
    return verdict.least_rate_loss;
  };
  EXPECT_THAT(least_loss(0.02, Paths::exact), testing::Optional(testing::Lt(0.35)));
  EXPECT_THAT(least_loss(0.3, Paths::exact), testing::Optional(testing::Gt(0.5)));
  EXPECT_EQ(least_loss(0.02, Paths::none), std::nullopt);
}

TEST(Capacity, ASwitchThatIsSlowThroughoutIsSoByDesign) {
  Hops hops = cables_of_spine2();
  Simulation all(small_and_busy(Workload::none));
  EXPECT_THAT(verdict_on(all, {hops, 0.24}).findings, IsEmpty());
  hops.resize(2);
  Simulation one(small_and_busy(Workload::none));
  EXPECT_EQ(verdict_on(one, {hops, 0.24}).findings.size(), 1);
}

TEST(Capacity, ASwitchThatBecomesSlowIsSlowerThanItsPast) {
  Scenario scenario = small_and_busy(Workload::none);
  scenario.seconds = 8;
  Simulation simulation(scenario);
  const Verdict verdict =
      verdict_on(simulation, {.hops = cables_of_spine2(), .extra_us = 0.24, .from_second = 3});
  ASSERT_EQ(verdict.findings.size(), 4);
  for (const Finding& finding : verdict.findings) {
    EXPECT_THAT(headline_of(finding), testing::ContainsRegex("spine2 .* of 400 Gb/s"));
    EXPECT_THAT(finding.evidence, Contains(HasSubstr("longer than it used to")));
  }
}

TEST(Trains, ShowAHalvedRateThatNoisyStampsHide) {
  Scenario scenario = with(small_and_busy(Workload::ring), FaultKind::reduced_rate, 200);
  scenario.seconds = 20;
  scenario.stamp_noise_us = 0.25;
  scenario.counters = true;
  scenario.switch_speeds = false;
  Simulation simulation(scenario);
  const std::vector<Finding> slow = of_cause(verdict_on(simulation), Cause::reduced_rate);
  ASSERT_EQ(slow.size(), 1);
  EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact);
  EXPECT_THAT(slow[0].evidence, Contains(HasSubstr("trains of probes")));
}

TEST(Trains, AreWeighedFromWhenTheQueueBegan) {
  Scenario scenario = with(small_and_busy(Workload::ring), FaultKind::reduced_rate, 20);
  scenario.seconds = 30;
  scenario.faults[0].begin_s = 27;
  scenario.fabric.cut_through = true;
  scenario.stamp_noise_us = 0.3;
  Simulation simulation(scenario);
  const std::vector<Finding> slow = of_cause(verdict_on(simulation), Cause::reduced_rate);
  ASSERT_EQ(slow.size(), 1);
  EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact);
}

TEST(Trains, ShowANarrowPcieLinkBehindAPortOfFullSpeed) {
  Scenario scenario = small_and_busy(Workload::none);
  scenario.seconds = 20;
  scenario.counters = true;
  Simulation simulation(scenario);
  const Hops cable{{"gpu1/nic0", "leaf1"}, {"leaf1", "gpu1/nic0"}};
  const Verdict verdict = verdict_on(simulation, {.hops = cable, .train_us = 0.33});
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(headline_of(verdict.findings[0]),
              testing::ContainsRegex("gpu1/nic0 .* (9.|100) of 400"));
}

TEST(Trains, ThatOtherTrafficAlwaysStretchesBlameNoLink) {
  Scenario scenario = small_and_busy(Workload::none);
  scenario.seconds = 20;
  Simulation simulation(scenario);
  EXPECT_THAT(verdict_on(simulation, {.hops = {{"leaf1", "spine2"}}, .train_us = 0.163}).findings,
              IsEmpty());
}

// The test of the pass weigh-standing-queues.
TEST(Capacity, AShaperShowsInAQueueThatStandsWhileLittleIsCarried) {
  Scenario scenario = with(small_and_busy(Workload::all_to_all), FaultKind::shaper, 60);
  scenario.seconds = 10;
  scenario.counters = true;
  Simulation simulation(scenario);
  const std::vector<Finding> slow = of_cause(verdict_on(simulation), Cause::reduced_rate);
  ASSERT_EQ(slow.size(), 1);
  EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact);
  EXPECT_NEAR(slow[0].rate_gbps.value_or(0), 60, 20);
}

TEST(Capacity, AShaperAtHalfTheRateShowsThoughItsQueueIsNoLongerThanAJobs) {
  for (const uint64_t seed : {3, 8, 14}) {  // towards a NIC, down from a spine, and up to one
    Scenario scenario = small_and_busy(Workload::overlap, seed);
    scenario.faults = {{.kind = FaultKind::shaper, .size = 200}};
    scenario.seconds = 20;
    scenario.counters = true;
    Simulation simulation(scenario);
    const std::vector<Finding> slow = verdict_on(simulation).findings;
    ASSERT_EQ(slow.size(), 1) << seed;
    EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact) << seed;
    EXPECT_THAT(slow[0].rate_gbps.value_or(0), AllOf(Ge(200), Le(270))) << seed;
  }
}

TEST(Capacity, ANicThatAShaperPausesIsNoShaperItself) {
  Scenario scenario = with(small_and_busy(Workload::overlap, 13), FaultKind::shaper, 50);
  scenario.seconds = 20;
  scenario.counters = true;
  Simulation simulation(scenario);
  const Fabric& fabric = simulation.fabric();
  ASSERT_TRUE(std::ranges::any_of(fabric.nics, [&](NodeId nic) {
    return simulation.job()->load(fabric.uplink(nic)).standing > 0.25;
  }));
  const std::vector<Finding> slow = of_cause(verdict_on(simulation), Cause::reduced_rate);
  ASSERT_EQ(slow.size(), 1);
  EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact);
}

TEST(Capacity, ADelayThatBeginsUnderAJobIsNoShaper) {
  Scenario scenario = with(small_and_busy(Workload::ring), FaultKind::delay, 8);
  scenario.faults[0].begin_s = 5;
  scenario.seconds = 20;
  scenario.counters = true;
  Simulation simulation(scenario);
  const Verdict verdict = verdict_on(simulation);
  EXPECT_THAT(of_cause(verdict, Cause::reduced_rate), IsEmpty());
  EXPECT_EQ(of_cause(verdict, Cause::added_delay).size(), 1);
}

// In a part of a recording only a few trains cross a link, and a queue may have met them all.
TEST(Trains, ThatBurstsAndQueuesSpreadBlameNoLink) {
  for (const uint64_t seed : {2, 15, 128, 169, 251}) {
    const FaultRequest queue{.kind = seed % 2 == 0 ? FaultKind::incast : FaultKind::ecmp_collision};
    Simulation simulation({.fabric = {.shape = "leaf-spine:4x2"},
                           .faults = {queue, queue},
                           .seed = seed,
                           .counters = seed % 3 != 0});
    EXPECT_THAT(of_cause(verdict_on(simulation), Cause::reduced_rate), IsEmpty()) << seed;
  }
}

JobRecord qp_record(const Simulation& simulation, uint32_t index) {
  const Fabric& fabric = simulation.fabric();
  const Job::Transfer& transfer = simulation.job()->transfers()[index];
  Path path;
  for (const LinkId link : std::span(transfer.route).first(transfer.route.size() - 1))
    path.push_back({fabric.name(fabric.to(link))});
  const std::string& src = fabric.name(fabric.from(transfer.route.front()));
  return {.interval_s = simulation.scenario().seconds,
          .process = {.host = src, .slurm_job = "7"},
          .report = QpReport{.qpn = index + 1,
                             .src = src,
                             .dst = fabric.name(fabric.to(transfer.route.back())),
                             .path = path,
                             .bytes = static_cast<uint64_t>(transfer.gigabits * 1e9 / 8 *
                                                            simulation.scenario().seconds /
                                                            simulation.job()->step_s())}};
}

TEST(Capacity, WithoutSwitchCountersTheJobsQpsTellWhatAShaperCarries) {
  for (const bool is_sampled : {false, true}) {
    Scenario scenario = with(small_and_busy(Workload::all_to_all), FaultKind::shaper, 60);
    scenario.seconds = 10;
    scenario.counters = true;
    Simulation simulation(scenario);
    Evidence evidence;
    simulation.run([&](const Record& record, size_t /*flow*/) {
      const auto* port = std::get_if<PortRecord>(&record);
      if (port == nullptr || port->kind == Node::Kind::nic) evidence.add(record);
    });
    for (uint32_t i = 0; is_sampled && i < simulation.job()->transfers().size(); ++i)
      evidence.add(std::make_shared<const JobRecord>(qp_record(simulation, i)));
    const std::vector<Finding> slow =
        of_cause(diagnose(evidence, simulation.fabric().topology), Cause::reduced_rate);
    ASSERT_EQ(slow.size(), is_sampled ? 1 : 0);
    if (!is_sampled) continue;
    EXPECT_EQ(match(slow[0], simulation.truth()[0]), Match::exact);
    // The NICs also count the headers of the packets that go another way.
    EXPECT_THAT(slow[0].rate_gbps, testing::Optional(testing::DoubleNear(75, 20)));
  }
}

Verdict verdict_without_ports(Simulation& simulation) {
  Evidence evidence;
  simulation.run([&](Record record, size_t /*flow*/) {
    if (auto* probe = std::get_if<Observation>(&record); probe != nullptr && probe->path) {
      for (Hop& hop : *probe->path) hop.port.clear();
    }
    evidence.add(record);
  });
  return diagnose(evidence, simulation.fabric().topology);
}

TEST(Capacity, ASlowMemberShowsInABundleWhosePortsAreNotTraced) {
  int found = 0;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    Scenario scenario = small_and_busy(Workload::ring, seed);
    scenario.seconds = 20;
    scenario.fabric.parallel = 2 + seed % 2;
    Simulation simulation(with(scenario, FaultKind::reduced_rate, 200));
    const std::vector<Finding> slow =
        of_cause(verdict_without_ports(simulation), Cause::reduced_rate);
    if (slow.empty()) continue;  // few flows take that member
    ++found;
    EXPECT_EQ(slow.size(), 1) << seed;
    EXPECT_NE(match(slow[0], simulation.truth()[0]), Match::none) << seed;
    EXPECT_NEAR(slow[0].rate_gbps.value_or(0), 200, 50) << seed;
    EXPECT_THAT(headline_of(slow[0]), HasSubstr("A cable of the bundle"));
  }
  EXPECT_GE(found, 5);
}

TEST(Capacity, HealthyBundlesAreNotBlamed) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Scenario scenario = small_and_busy(static_cast<Workload>(seed % kWorkloadNames.size()), seed);
    scenario.fabric.parallel = 2;
    scenario.fabric.mixed_speeds = seed % 3 != 0;
    scenario.mixed_nics = seed % 2 == 0;
    Simulation simulation(scenario);
    EXPECT_THAT(of_cause(verdict_without_ports(simulation), Cause::reduced_rate), IsEmpty())
        << seed;
  }
}

TEST(Job, ItsQueuesOnUntracedPathsAreNoAddedDelay) {
  for (const Paths paths : {Paths::none, Paths::sprayed}) {
    Scenario scenario = small_and_busy(Workload::overlap);
    scenario.seconds = 10;
    scenario.paths = paths;
    Simulation simulation(scenario);
    EXPECT_THAT(of_cause(verdict_on(simulation), Cause::added_delay), IsEmpty());
  }
}

TEST(Capacity, NoMixOfSpeedsNicsAndNoiseBlamesACable) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Rng rng(seed, Stream::choices);
    Scenario scenario = small_and_busy(static_cast<Workload>(seed % kWorkloadNames.size()), seed);
    scenario.fabric.mixed_speeds = rng.chance(0.7);
    scenario.fabric.cut_through = rng.chance(0.5);
    scenario.mixed_nics = rng.chance(0.5);
    scenario.stamp_noise_us = rng.log_uniform(0.02, 0.3);
    Simulation simulation(scenario);
    EXPECT_THAT(of_cause(verdict_on(simulation), Cause::reduced_rate), IsEmpty()) << seed;
  }
}

TEST(Capacity, ALinkThatIsSlowOneWayIsNamedWithItsDirection) {
  Simulation simulation(small_and_busy(Workload::none));
  const Verdict verdict = verdict_on(simulation, {{{"spine3", "leaf2"}}, 0.24});
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(
      headline_of(verdict.findings[0]),
      testing::MatchesRegex("Link spine3 .* → leaf2 .* carries about (9.|1[01]0) of 400.*"));
}

TEST(Capacity, BetweenTwoLeavesEitherCableOfTheSpineMayBeTheSlowOne) {
  Scenario scenario = small_and_busy(Workload::none);
  scenario.fabric.shape = "leaf-spine:2x4";
  Simulation simulation(scenario);
  const Verdict verdict =
      verdict_on(simulation, {{{"spine3", "leaf2"}, {"leaf2", "spine3"}}, 0.24});
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings[0].alternatives.size(), 3);
}

TEST(Capacity, ANicThatGivesItsSpeedIsBelieved) {
  const Hops cable{{"gpu1/nic0", "leaf1"}, {"leaf1", "gpu1/nic0"}};
  Scenario scenario = small_and_busy(Workload::none);
  Simulation silent(scenario);
  EXPECT_EQ(verdict_on(silent, {cable, 0.24}).findings.size(), 1);
  scenario.counters = true;
  Simulation counted(scenario);
  EXPECT_THAT(verdict_on(counted, {cable, 0.24, 0}).findings, IsEmpty());
}

TEST(Capacity, TracesThatMisleadBlameNoOtherCable) {
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    Scenario scenario = with(small_and_busy(Workload::none, seed), FaultKind::reduced_rate, 100);
    scenario.paths = Paths::mistraced;
    Simulation simulation(scenario);
    EXPECT_FALSE(score(verdict_on(simulation).findings, simulation.truth()).blames_healthy())
        << seed;
  }
}

TEST(Capacity, AFixedDelayIsNoQueueHoweverBusyItsLink) {
  for (uint64_t seed = 2; seed <= 8; seed += 2) {  // whose switches count their marks
    Scenario scenario = with(small_and_busy(Workload::overlap, seed), FaultKind::delay, 5);
    scenario.counters = true;
    scenario.seconds = 10;
    Simulation simulation(scenario);
    EXPECT_TRUE(score(verdict_on(simulation).findings, simulation.truth()).faults[0].right_cause)
        << seed;
  }
}

TEST(Capacity, OnlyAMeasuredCableIsClearedOfItsQueue) {
  const auto queue = [](bool software_clock) {
    Scenario scenario = with(small_and_busy(Workload::none), FaultKind::ecmp_collision, 400);
    scenario.seconds = 20;
    scenario.software_clock = software_clock;
    Simulation simulation(scenario);
    return of_cause(verdict_on(simulation), Cause::congestion).at(0);
  };
  const Finding measured = queue(false);
  EXPECT_THAT(measured.evidence, Contains(HasSubstr("has its full rate")));
  EXPECT_THAT(measured.next_steps, Not(Contains(HasSubstr("could not be measured"))));
  const Finding unmeasured = queue(true);
  EXPECT_THAT(unmeasured.evidence, Not(Contains(HasSubstr("has its full rate"))));
  EXPECT_THAT(unmeasured.next_steps, Contains(HasSubstr("could not be measured")));
}

TEST(Capacity, AMonitorThatStartsInAPauseStormLearnsNoImpossibleRate) {
  Simulation simulation({.fabric = {.shape = "leaf-spine:4x2"},
                         .faults = {{.kind = FaultKind::pause_storm}},
                         .seed = 877,
                         .seconds = 5});
  Monitor monitor(simulation.fabric().topology);
  simulation.tell_paths([&](const Record& record, size_t /*flow*/) { monitor.add(record, 0); });
  for (int now = 1; now <= 5; ++now) {
    simulation.step({now - 1.0, now + 0.0},
                    [&](const Record& record, size_t /*flow*/) { monitor.add(record, now); });
    EXPECT_THAT(of_cause(monitor.update(now).verdict, Cause::reduced_rate), IsEmpty()) << now;
  }
}

TEST(Capacity, AMonitorOpensOneFindingAndClosesItAfterTheRepair) {
  Scenario scenario = with(small_and_busy(Workload::ring), FaultKind::reduced_rate, 200);
  scenario.seconds = 22;
  scenario.faults[0].begin_s = 3;
  scenario.faults[0].end_s = 12;
  Simulation simulation(scenario);
  Monitor monitor(simulation.fabric().topology);
  simulation.tell_paths([&](const Record& record, size_t /*flow*/) { monitor.add(record, 0); });
  std::vector<std::pair<int, Finding::Outcome>> events;
  for (int now = 1; now <= scenario.seconds; ++now) {
    simulation.step({now - 1.0, now + 0.0},
                    [&](const Record& record, size_t /*flow*/) { monitor.add(record, now); });
    const Monitor::Update update = monitor.update(now);
    for (const auto* changed : {&update.opened, &update.closed}) {
      for (const Finding& finding : *changed) {
        EXPECT_EQ(match(finding, simulation.truth()[0]), Match::exact);
        events.emplace_back(now, finding.outcome);
      }
    }
  }
  EXPECT_THAT(events,
              testing::ElementsAre(testing::Pair(testing::Le(11), Finding::Outcome::open),
                                   testing::Pair(testing::Gt(12), Finding::Outcome::recovered)));
}

TEST(Job, ASlowCableStretchesEveryStepAndHoldsAQueue) {
  const Scenario scenario = small_and_busy(Workload::all_to_all);
  const Fabric fabric = build_fabric(scenario.fabric, 1);
  const Forwarding forwarding(fabric);
  const LinkId link = forwarding.route(fabric.nics.front(), fabric.nics.back(), 0)[1];
  const std::vector<Fault> faults{
      {.kind = FaultKind::reduced_rate, .id = link, .size = 100, .episodes = {{5, 9}}}};
  Job job(fabric, forwarding, faults, scenario);
  const double usual_s = job.step_s();
  const Job::Load usual = job.load(link);
  job.advance({5, 6});
  EXPECT_GT(job.step_s(), 1.5 * usual_s);
  EXPECT_NEAR(job.load(link).gbps * job.step_s(), usual.gbps * usual_s, 1e-9);
  EXPECT_GT(job.load(link).standing, usual.standing + 0.3);
  job.advance({9, 10});
  EXPECT_EQ(job.step_s(), usual_s);
}

}  // namespace
}  // namespace graylink::sim
