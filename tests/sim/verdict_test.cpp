// The core's verdicts on simulated troubles that are easily taken for something else.
#include <gmock/gmock.h>

#include "core/diagnose.hpp"
#include "core/monitor.hpp"
#include "sim/score.hpp"
#include "sim/simulation.hpp"

namespace graylink::sim {
namespace {

struct Outcome {
  std::vector<Finding> findings;
  Score scored;
};

Outcome judge(Scenario scenario, std::initializer_list<std::string_view> faults) {
  scenario.fabric.shape = "leaf-spine:4x2";
  scenario.seconds = 6;
  for (const std::string_view fault : faults) scenario.faults.push_back(parse_fault(fault));
  Simulation simulation(scenario);
  Evidence evidence;
  simulation.run([&](const Record& record, size_t /*flow*/) { evidence.add(record); });
  Outcome outcome{diagnose(evidence, simulation.fabric().topology).findings};
  outcome.scored = score(outcome.findings, simulation.truth());
  return outcome;
}

auto has_cause(Cause cause) {
  return testing::Field(&Finding::cause, cause);
}

TEST(Verdicts, ASlowNicIsItsHostOnlyIfTheStampsIncludeTheHost) {
  EXPECT_THAT(judge({}, {"nic-delay:100us"}).findings,
              testing::ElementsAre(has_cause(Cause::added_delay)));
  EXPECT_THAT(judge({.software_clock = true}, {"nic-delay:100us"}).findings,
              testing::ElementsAre(has_cause(Cause::slow_host)));
}

TEST(Verdicts, ARoundTripOrTwoOfEachFlowBlameNothing) {
  for (uint64_t seed = 1; seed <= 2; ++seed) {
    Simulation simulation(
        {.fabric = {.shape = "rails:512"}, .seed = seed, .seconds = 1, .packets_per_second = 8});
    Evidence evidence;
    simulation.run([&](const Record& record, size_t /*flow*/) { evidence.add(record); });
    EXPECT_THAT(diagnose(evidence, simulation.fabric().topology).findings, testing::IsEmpty())
        << seed;
  }
}

TEST(Verdicts, BetweenTwoHostsACableThatFlapsIsAmongTheSuspects) {
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    Simulation simulation({.fabric = {.shape = "leaf-spine:2x1", .nics_per_leaf = 1},
                           .faults = {parse_fault("flap@2s")},
                           .seed = seed,
                           .seconds = 10});
    Evidence evidence;
    simulation.run([&](const Record& record, size_t /*flow*/) { evidence.add(record); });
    const Verdict verdict = diagnose(evidence, simulation.fabric().topology);
    EXPECT_NE(verdict.status, Status::healthy) << seed;
    EXPECT_FALSE(score(verdict.findings, simulation.truth()).blames_healthy()) << seed;
  }
}

TEST(Verdicts, AnUntracedFlapKeepsItsParallelCablesAsAlternatives) {
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    const Outcome outcome = judge({.paths = Paths::none, .seed = seed}, {"flap@1s"});
    EXPECT_NE(outcome.scored.faults.at(0).match, Match::none) << seed;
    EXPECT_FALSE(outcome.scored.blames_healthy()) << seed;
  }
}

TEST(Verdicts, APauseStormWithoutCountersIsOneQueueAndNotATreeOfThem) {
  EXPECT_THAT(judge({.seed = 2}, {"pause-storm:500us"}).findings,
              testing::ElementsAre(has_cause(Cause::congestion)));
}

TEST(Verdicts, APauseStormDoesNotHideAnIncastElsewhere) {
  const Outcome outcome = judge({.counters = true}, {"pause-storm:200us", "incast:200us"});
  EXPECT_THAT(outcome.findings, testing::UnorderedElementsAre(has_cause(Cause::pause_storm),
                                                              has_cause(Cause::congestion)));
}

TEST(Verdicts, ALeafWhoseUplinksAreAllLongIsHealthyWhereOtherCablesAreLongToo) {
  Scenario scenario{.fabric = {.shape = "fat-tree:8"}, .seed = 34, .seconds = 3};
  scenario.fabric.longest_m = 2000;
  Simulation simulation(scenario);
  Monitor monitor(simulation.fabric().topology);
  for (int second = 1; second <= scenario.seconds; ++second) {
    const double now = second;
    simulation.step({now - 1, now}, [&](Record record, size_t flow) {
      if (auto* probe = std::get_if<Observation>(&record)) simulation.add_paths(flow, *probe);
      monitor.add(record, now);
    });
    EXPECT_THAT(monitor.update(now).opened, testing::IsEmpty()) << "at " << second << " s";
  }
}

}  // namespace
}  // namespace graylink::sim
