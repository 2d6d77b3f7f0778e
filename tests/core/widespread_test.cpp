// Much that is broken at once, and little that is seen.
#include <gmock/gmock.h>

#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using testing::UnorderedElementsAre;

std::vector<std::string> labels_of(const Verdict& verdict) {
  std::vector<std::string> labels;
  for (const Finding& finding : verdict.findings)
    std::ranges::copy(suspects_of(finding), std::back_inserter(labels));
  return labels;
}

TEST(Widespread, ThreeSlowSpinesLeaveTheFourthOutOfIt) {
  Fabric fabric(4, 4, 3);
  for (const Link& link : fabric.switch_links()) {
    if (link.first != "spine4" && link.second != "spine4") fabric.faults[link].delay_us = 50;
  }
  EXPECT_THAT(labels_of(fabric.check()),
              UnorderedElementsAre("switch spine1", "switch spine2", "switch spine3"));
}

TEST(Widespread, LossOnEveryUplinkIsOneGroupOfAllTheSpines) {
  for (const auto& [spines, probes] : {std::pair{4, 40}, {4, 400}, {2, 100}, {6, 100}}) {
    Fabric fabric(4, spines, 3);
    fabric.probes = probes;
    for (const Link& link : fabric.switch_links()) fabric.faults[link].loss = 0.03;
    const Verdict verdict = fabric.check();
    ASSERT_EQ(verdict.groups.size(), 1) << to_json_text(verdict);
    EXPECT_THAT(verdict.groups[0].headline, HasSubstr(" switches on every path between leaf1, "));
    EXPECT_EQ(labels_of(verdict).size(), spines);
  }
}

TEST(Widespread, EightyLossyLinksAreAllNamedInOneLine) {
  Fabric fabric(24, 8, 4);
  std::vector<Link> links = fabric.switch_links();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::ranges::shuffle(links, random);
  std::vector<std::string> lossy;
  for (const Link& link : std::span(links).first(80)) {
    fabric.faults[link].loss = 0.05;
    lossy.push_back(label(link));
  }
  const Verdict verdict = fabric.check();
  EXPECT_THAT(labels_of(verdict), testing::UnorderedElementsAreArray(lossy));
  EXPECT_THAT(verdict.groups.at(0).headline, StartsWith("80 links between switches lose "));
}

TEST(Widespread, ABlackHoleIsGivenTheLossOfItsLink) {
  Fabric fabric(4, 2, 4);
  const Link link{"leaf1", "spine1"};
  std::vector<Observation> probes = fabric.probe();
  double over = 0;
  double dropped = 0;
  for (Observation& o : probes) {
    const auto starts_on_it = [&](const Path& path) {
      return path.size() == 3 && path[0].name == link.first && path[1].name == link.second;
    };
    const bool is_out = starts_on_it(*o.path);
    if (!is_out && !starts_on_it(*o.return_path)) continue;
    ++over;
    if ((*o.sport + *o.return_sport + o.dst.size() + o.src[3]) % 5 >= 2) continue;
    ++dropped;
    o.lost = o.sent;
    o.rtt_us.clear();
  }
  const Verdict verdict = fabric.diagnose(probes);
  ASSERT_THAT(labels_of(verdict), testing::Contains(label(link)));
  EXPECT_NEAR(*verdict.findings[0].loss_rate, dropped / over, 0.05);
}

class LittleSeen : public testing::Test {
 protected:
  // Keeps a packet or two of each flow that this does not choose.
  template <class Chosen>
  Verdict with_only(Chosen chosen, uint64_t others) {
    fabric.probes = 200;
    std::vector<Observation> probes = fabric.probe();
    for (Observation& o : probes) {
      if (chosen(o)) continue;
      o.sent = others;
      o.rtt_us.resize(others);
    }
    return fabric.diagnose(probes);
  }

  Fabric fabric{4, 2, 3};
};

TEST_F(LittleSeen, NicsOfOneLeafNeedOnlyTheirOwnLinks) {
  const auto is_local = [](const Observation& o) {
    return o.path->size() == 1 && o.path->at(0).name == "leaf1";
  };
  EXPECT_EQ(with_only(is_local, 0).status, Status::healthy);
}

TEST_F(LittleSeen, NicsOfAllLeavesNeedMostOfTheLinksBetweenThem) {
  const Verdict verdict = with_only([](const Observation& o) { return o.path->size() == 1; }, 0);
  EXPECT_EQ(verdict.status, Status::unknown);
  EXPECT_THAT(verdict.reason, EndsWith("only 24 of the 40 links between the NICs were observed"));
}

TEST_F(LittleSeen, EveryNicThatTookPartMustBeObserved) {
  const Verdict verdict = with_only(
      [](const Observation& o) { return o.src != "gpu5/nic0" && o.dst != "gpu5/nic0"; }, 1);
  EXPECT_THAT(verdict.reason,
              HasSubstr("1 of the 12 NICs that took part went unobserved (gpu5/nic0)"));
}

TEST(TwoHosts, CountersDoNotStandInForTheProbesOfACheck) {
  const Fabric fabric(1, 0, 2);
  for (const bool is_of_check : {false, true}) {
    Evidence evidence;
    evidence.add(RecordingHeader{.is_of_check = is_of_check});
    for (const uint32_t nic : {0, 1}) {
      PortRecord port{.node = Fabric::nic(nic)};
      port.counts = {{Count::tx_packets, 9000},
                     {Count::rx_packets, 9000},
                     {Count::gaps_seen, 0},
                     {Count::naks_received, 0}};
      evidence.add(port);
    }
    EXPECT_EQ(diagnose(evidence, fabric.topology).status,
              is_of_check ? Status::unknown : Status::healthy);
  }
}

TEST(TwoHosts, ACableThatDiesIsNamedAndNotTakenForRestarts) {
  Topology pair;
  pair.add_cable({pair.add_node({.name = "a/nic0", .host = "a"})},
                 {pair.add_node({.name = "b/nic0", .host = "b"})});
  Evidence evidence;
  for (int second = 0; second < 10; ++second) {
    for (uint16_t flow = 0; flow < 6; ++flow) {
      const uint64_t lost = second < 5 ? 0 : 20;
      evidence.add(Observation{.kind = Observation::Kind::probe,
                               .t = second,
                               .src = flow % 2 == 0 ? "a/nic0" : "b/nic0",
                               .dst = flow % 2 == 0 ? "b/nic0" : "a/nic0",
                               .sport = flow,
                               .sent = 20,
                               .lost = lost,
                               .lost_forward = lost,
                               .lost_return = 0});
    }
  }
  EXPECT_THAT(labels_of(diagnose(evidence, pair)),
              UnorderedElementsAre("a/nic0 → b/nic0", "b/nic0 → a/nic0"));
}

}  // namespace
}  // namespace graylink::synthetic
