// Rails, bundles, misleading traces, load, settings and baselines, on made-up fabrics.
#include <gmock/gmock.h>

#include "core/diagnose.hpp"
#include "core/evidence/placement.hpp"
#include "core/findings/sources/baseline.hpp"
#include "core/headline.hpp"
#include "core/monitor.hpp"
#include "core/planning/load_plan.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/discovery.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/random.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink {
namespace {

using synthetic::suspects_of;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Every record goes through its JSON.
void add(Evidence& evidence, const Record& record) {
  JsonParser parser;
  evidence.add(read_record(parser.parse(to_line(record))));
}

Evidence evidence_of(const std::vector<Observation>& observations) {
  Evidence evidence;
  for (const Observation& observation : observations) evidence.add(observation);
  return evidence;
}

NodeId add_switch(Topology& fabric, const std::string& name) {
  return fabric.add_node({.kind = Node::Kind::network_switch, .name = name});
}

// Four hosts with a NIC on each rail's leaf, under one spine. Every NIC probes every other.
struct SharedSpine {
  explicit SharedSpine(int rails) {
    for (int nic = 0; nic < 4 * rails; ++nic) {
      const std::string host = "gpu" + std::to_string(nic % 4);
      const std::string rail = std::to_string(nic / 4);
      const NodeId leaf = add_switch(fabric, "leaf" + rail);
      nics.push_back(host + "/nic" + rail);
      fabric.add_cable({fabric.add_node({.name = nics.back(), .host = host})}, {leaf});
      fabric.add_cable({leaf}, {add_switch(fabric, "spine")});
    }
  }

  template <class Reaches>
  std::vector<Observation> probe(Reaches reaches) const {
    std::vector<Observation> all;
    for (size_t pair = 0; pair < nics.size() * nics.size(); ++pair) {
      const size_t a = pair / nics.size();
      const size_t b = pair % nics.size();
      Observation& o = all.emplace_back();
      o.kind = Observation::Kind::probe;
      o.src = nics[a];
      o.dst = nics[b];
      o.sent = 100;
      o.lost = reaches(a / 4, b / 4) ? 0 : 100;
    }
    return all;
  }

  Topology fabric;
  std::vector<std::string> nics;
};

TEST(Rails, ThatShareSwitchesAndNeverReachedEachOtherAreNoLoss) {
  const SharedSpine cluster(3);
  const Verdict verdict = diagnose(evidence_of(cluster.probe(std::equal_to())), cluster.fabric);
  EXPECT_EQ(verdict.status, Status::healthy);
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("never reached each other")));
}

TEST(Rails, OneThatIsCutOffWhileTheOthersMeetIsLoss) {
  const SharedSpine cluster(3);
  const auto probes = cluster.probe([](size_t a, size_t b) { return (a == 2) == (b == 2); });
  const Verdict verdict = diagnose(evidence_of(probes), cluster.fabric);
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(suspects_of(verdict.findings[0]), Contains("leaf2 → spine"));
}

TEST(Rails, APairThatStopsIsLoss) {
  const SharedSpine cluster(2);
  Monitor monitor(cluster.fabric);
  for (int second = 0; second < 10; ++second) {
    for (const auto& o : cluster.probe([&](size_t a, size_t b) { return second < 4 || a == b; }))
      monitor.add(o, second);
    const Verdict verdict = monitor.update(second).verdict;
    if (second == 3 || second == 9) {
      EXPECT_EQ(verdict.findings.empty(), second == 3);
    }
  }
}

size_t switches_found(const std::vector<std::tuple<NodeId, Path, NodeId>>& paths) {
  Topology fabric;
  for (const char* name : {"a", "b", "c"}) fabric.add_node({.name = name});
  std::vector<Trace> traces;
  traces.reserve(paths.size());
  for (const auto& [src, path, dst] : paths) traces.push_back({src, &path, dst});
  discover(traces, fabric);
  return fabric.nodes().size() - 3;
}

Hop at(int a, int b) {
  return {fmt::format("10.0.{}.{}", a, b)};
}

TEST(Discovery, KeepsTwoSpinesApartAfterASilentHop) {
  // The far leaf has a gateway address, and answers everyone else from its loopback.
  EXPECT_EQ(switches_found({{0, {{}, at(9, 1), at(2, 2)}, 1},
                            {0, {{}, at(9, 2), at(2, 2)}, 1},
                            {1, {at(2, 1), at(9, 1), {}}, 0}}),
            3);
}

TEST(Discovery, JoinsTheAddressesOfParallelCables) {
  std::vector<std::tuple<NodeId, Path, NodeId>> paths;
  for (int i = 0; i < 3 * 3 * 2 * 2 * 2; ++i) {
    const auto [src, dst, spine, up, down] =
        std::array{i % 3, i / 3 % 3, i / 9 % 2, i / 18 % 2, i / 36};
    if (src == dst) continue;
    paths.emplace_back(
        src, Path{at(src, 1), at(10 + spine, 2 * src + up), at(dst, 2 + 2 * spine + down)}, dst);
  }
  EXPECT_EQ(switches_found(paths), 5);
}

TEST(Bundles, AreNamedWholeUntilCountersChooseTheMember) {
  synthetic::Fabric fabric(4, 2, 2);
  fabric.faults[{"leaf1", "spine1"}] = {.loss = 0.1};
  std::vector<Observation> probes = fabric.probe();
  const NodeId leaf = *fabric.topology.find("leaf1");
  const NodeId spine = *fabric.topology.find("spine1");
  fabric.topology.add_cable({leaf, "swp1"}, {spine, "Ethernet1/1"});
  fabric.topology.add_cable({leaf, "swp2"}, {spine, "Ethernet1/2"});
  // Only the flows that hash to the second cable lose.
  for (Observation& o : probes) {
    if ((o.sport.value_or(0) + o.return_sport.value_or(0) / 2) % 2 == 1) continue;
    o.lost = 0;
    o.lost_forward = o.lost_return = 0;
  }
  Verdict verdict = fabric.diagnose(probes);
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(headline_of(verdict.findings[0]),
              HasSubstr("A cable of the bundle leaf1 → spine1 loses"));

  PortRecord port{.kind = Node::Kind::network_switch};
  port.node = "spine1";
  port.port = "Eth1/2";
  port.counts = {{Count::crc_errors, 300}};
  verdict = fabric.diagnose(probes, {port});
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings[0].suspect.from_port, "swp2");
  EXPECT_THAT(verdict.findings[0].alternatives, IsEmpty());
}

TEST(Traces, ThatMisledAreBelievedAgainOnlyOnceAFaultKeepsToThem) {
  synthetic::Fabric fabric(3, 2, 2);
  fabric.probes = 10;
  fabric.faults[{"leaf1", "spine1"}] = {.loss = 0.2};
  Monitor monitor(fabric.topology);
  int second = 0;
  const auto distrusts_after_a_second = [&](bool traces_are_true) {
    for (Observation& o : fabric.probe()) {
      for (Path* path : {&*o.path, &*o.return_path}) {
        if (traces_are_true || path->size() != 3) continue;
        const uint64_t guess = mix(std::hash<std::string>()(o.src + o.dst) + *o.sport);
        (*path)[1] = {fmt::format("spine{}", guess % 2 + 1)};
      }
      monitor.add(o, second);
    }
    return testing::Value(monitor.update(second++).verdict.notes, Contains(HasSubstr("spraying")));
  };
  while (!distrusts_after_a_second(false)) ASSERT_LT(second, 8);
  while (second < 12) ASSERT_TRUE(distrusts_after_a_second(false));
  while (distrusts_after_a_second(true)) ASSERT_LT(second, 80);
}

drift::Settings settings_of(uint32_t host, const std::string& firmware,
                            const std::string& mtu = "9000") {
  drift::Settings settings;
  settings.nic.host = "gpu" + std::to_string(host);
  settings.nic.device = "nic0";
  settings.values = {{"firmware", firmware}, {"mtu", mtu}};
  return settings;
}

TEST(Settings, TheOddOneOutIsANoteAndTooSmallAnMtuAFinding) {
  synthetic::Fabric fabric(3, 2, 2);
  Evidence evidence = evidence_of(fabric.probe());
  for (uint32_t host = 1; host <= 6; ++host)
    add(evidence, drift::record_of(
                      settings_of(host, host == 2 ? "28.1" : "28.2", host == 3 ? "4200" : "9000")));
  Verdict verdict = diagnose(evidence, fabric.topology);
  EXPECT_THAT(verdict.findings, IsEmpty());
  EXPECT_THAT(verdict.notes,
              Contains("gpu2/nic0 has firmware 28.1, where 5 of its siblings have 28.2."));

  for (uint32_t host = 1; host <= 3; ++host)
    add(evidence, drift::record_of(settings_of(host, "28.1", host == 3 ? "1500" : "9000")));
  verdict = diagnose(evidence, fabric.topology);
  EXPECT_THAT(verdict.notes, Not(Contains(HasSubstr("firmware")))) << "half way through an upgrade";
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(headline_of(verdict.findings[0]), HasSubstr("NIC gpu3/nic0 has too small an MTU"));
}

TEST(Settings, ALiveFindingTellsWhatChangedJustBeforeIt) {
  synthetic::Fabric fabric(3, 2, 2);
  Monitor monitor(fabric.topology);
  for (const auto& [host, firmware, now] : {std::tuple{1, "old", 0},
                                            {4, "old", 0},
                                            {1, "mid", 10},
                                            {1, "new", 9000},
                                            {4, "new", 9000}}) {
    monitor.add(drift::record_of(settings_of(host, firmware)), now);
  }
  fabric.faults[{"gpu1/nic0", "leaf1"}] = {.loss = 0.2};
  Verdict verdict;
  for (int now = 9100; now < 9103; ++now) {
    for (const Observation& o : fabric.probe()) monitor.add(o, now);
    verdict = monitor.update(now).verdict;
  }
  ASSERT_EQ(verdict.findings.size(), 1);
  const std::vector<std::string>& said = verdict.findings[0].evidence;
  EXPECT_THAT(said,
              Contains("firmware changed from mid to new on gpu1/nic0, 100 s before this began"));
  EXPECT_THAT(said, Not(Contains(HasSubstr("from old"))));
}

TEST(Pods, TheirTrafficCountsForTheCableOfThePortThatTheyAreOnNow) {
  const synthetic::Fabric fabric(3, 2, 2);
  for (const uint32_t host : {2, 5}) {
    Monitor monitor(fabric.topology);
    const auto place_pod = [&](uint32_t on, double now) {
      drift::Settings settings = settings_of(on, "28.1");
      settings.aliases = {"10.9.0.7"};
      monitor.add(drift::record_of(settings), now);
    };
    place_pod(2, 0);
    Verdict verdict;
    for (int now = 0; now < 14; ++now) {
      if (now == 2) place_pod(host, now);
      for (uint32_t pair = 0; pair < 7 * 6; ++pair) {
        Observation o{.sent = 1000, .lost = pair >= 36 ? 100U : 0U};
        o.src = pair >= 36 ? "10.9.0.7" : synthetic::Fabric::nic(pair / 6);
        o.dst = synthetic::Fabric::nic(pair % 6);
        if (o.src != synthetic::Fabric::nic(host - 1) && pair % 6 != host - 1) monitor.add(o, now);
      }
      verdict = monitor.update(now).verdict;
    }
    ASSERT_EQ(verdict.findings.size(), 1);
    EXPECT_EQ(verdict.findings[0].suspect.from, synthetic::Fabric::nic(host - 1));
  }
}

TEST(Baseline, FindsWhatSlowsEveryLinkAlikeAndNothingElse) {
  synthetic::Fabric fabric(4, 2, 2);
  const std::vector<Record> baseline =
      sources::baseline_of(evidence_of(fabric.probe()), fabric.topology);
  const auto compared = [&] {
    Evidence evidence = evidence_of(fabric.probe());
    for (const Record& record : baseline) add(evidence, record);
    return diagnose(evidence, fabric.topology).findings;
  };
  EXPECT_THAT(compared(), IsEmpty());
  fabric.faults[{"leaf1", "spine1"}] = {.delay_us = 50};
  EXPECT_EQ(compared().size(), 1);

  fabric.faults.clear();
  fabric.link_us = 2;
  EXPECT_THAT(fabric.check().findings, IsEmpty());
  const std::vector<Finding> findings = compared();
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(headline_of(findings[0]), HasSubstr("Every path adds"));
  EXPECT_NEAR(*findings[0].added_delay_us, 10, 1);
}

// Runs the rounds on links of 400 Gb/s, but for some. Returns how many there were.
size_t load(synthetic::Fabric& fabric, const std::map<std::string, double>& slow,
            std::optional<double> expected, std::vector<Finding>& findings) {
  Evidence evidence = evidence_of(fabric.probe());
  const Placement placement(evidence, fabric.topology);
  const FlowTable& table = placement.table();
  const std::vector<drift::Leg> legs = drift::legs_of(evidence, table);
  std::vector<drift::TransferResult> results;
  size_t rounds = 0;
  for (; rounds < 100; ++rounds) {
    const auto round = drift::plan_round(legs, results, table.router->groups(),
                                         table.fabric->link_count(), expected);
    if (round.empty()) break;
    std::set<LinkId> filled;
    for (const drift::Leg* leg : round) {
      double gbps = 400;
      for (const LinkId link : leg->route) {
        EXPECT_TRUE(filled.insert(link).second);
        const auto rate = slow.find(Suspect::of_link(*table.fabric, link).label());
        if (rate != slow.end()) gbps = std::min(gbps, rate->second);
      }
      results.push_back({leg, gbps});
      add(evidence, drift::record_of(drift::Transfer{table.fabric->node(leg->src).name,
                                                     table.fabric->node(leg->dst).name, leg->sport,
                                                     gbps, expected}));
    }
  }
  findings = diagnose(evidence, fabric.topology).findings;
  return rounds;
}

TEST(Load, NamesWhatFallsShortInAFewRoundsAtAnySize) {
  std::vector<Finding> findings;
  for (synthetic::Fabric fabric : {synthetic::Fabric(3, 2, 2), synthetic::Fabric(16, 8, 8)}) {
    EXPECT_LE(load(fabric, {{"spine2 → leaf3", 200}}, {}, findings), 16);
    ASSERT_EQ(findings.size(), 1);
    EXPECT_THAT(suspects_of(findings[0]), ElementsAre("spine2 → leaf3"));
  }
  synthetic::Fabric fabric(4, 2, 2);
  const std::map<std::string, double> nic{{"gpu2/nic0 → leaf1", 340}, {"leaf1 → gpu2/nic0", 340}};
  load(fabric, nic, {}, findings);
  EXPECT_THAT(findings, IsEmpty());
  load(fabric, nic, 390, findings);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(suspects_of(findings[0]), ElementsAre("NIC gpu2/nic0"));
  load(fabric, {}, 800, findings);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(headline_of(findings[0]), HasSubstr("Every path carries less than it should"));
}

}  // namespace
}  // namespace graylink
