#include <gmock/gmock.h>

#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

using testing::Contains;
using testing::HasSubstr;
using Groups = std::multiset<std::set<std::string>>;

Groups groups_of(const Verdict& verdict) {
  Groups groups;
  for (const Finding& finding : verdict.findings) groups.insert(suspects_of(finding));
  return groups;
}

Groups exactly(std::initializer_list<Link> links) {
  Groups groups;
  for (const Link& link : links) groups.insert({label(link)});
  return groups;
}

std::set<std::string> either_way(const Link& link) {
  return {label(link), label({link.second, link.first})};
}

Groups one(std::set<std::string> suspects) {
  Groups groups;
  groups.insert(std::move(suspects));
  return groups;
}

// Properties that must hold for any seed, on fabrics of several shapes and at any time scale.
class AnySeed : public testing::TestWithParam<int> {
 protected:
  AnySeed() { fabric.link_us = GetParam() % 2 == 0 ? 0.8 : 40; }
  Link some_link() { return fabric.switch_links().at(random() % fabric.switch_links().size()); }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
  Fabric fabric{3 + GetParam() % 2, 2 + GetParam() / 2 % 2, 2, static_cast<uint64_t>(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Diagnose, AnySeed, testing::Range(0, 6));

TEST_P(AnySeed, AHealthyFabricIsHealthyAndWhollyObserved) {
  fabric.background_loss = GetParam() * 4e-5;
  const Verdict verdict = fabric.check();
  EXPECT_EQ(verdict.status, Status::healthy);
  EXPECT_TRUE(verdict.unobserved.empty());
}

TEST_P(AnySeed, ADelayIsNamedWithItsSize) {
  const Link link = some_link();
  fabric.faults[link].delay_us = 2.5 * fabric.link_us;
  const Verdict verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), exactly({link}));
  EXPECT_EQ(verdict.findings[0].cause, Cause::added_delay);
  EXPECT_NEAR(*verdict.findings[0].added_delay_us / fabric.link_us, 2.5, 0.25);
  EXPECT_GT(verdict.findings[0].confidence, 0.99);
}

TEST_P(AnySeed, LossIsNamedWithItsRateEvenFromRoundTripsAlone) {
  const Link link = some_link();
  fabric.faults[link].loss = 0.05;
  fabric.tells_direction = GetParam() % 3 != 0;
  const Verdict verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), exactly({link}));
  EXPECT_NEAR(*verdict.findings[0].loss_rate, 0.05, 0.025);
}

TEST_P(AnySeed, ADelayAndALossAreBothNamed) {
  const Link slow = some_link();
  const Link lossy = some_link();
  fabric.faults[slow].delay_us = 10 * fabric.link_us;
  fabric.faults[lossy].loss = 0.05;
  EXPECT_EQ(groups_of(fabric.check()), exactly({slow, lossy}));
}

TEST_P(AnySeed, WithoutPathsTheTrueLinkIsAmongTheSuspectsAndNoOtherLeafIs) {
  const Link link = some_link();
  fabric.faults[link].loss = 0.3;
  std::vector<Observation> observations = fabric.probe();
  for (Observation& o : observations) o.path = o.return_path = std::nullopt;
  const Verdict verdict = fabric.diagnose(observations);
  ASSERT_EQ(verdict.findings.size(), 1);
  const std::set<std::string> suspects = suspects_of(verdict.findings[0]);
  EXPECT_THAT(suspects, Contains(label(link)));
  EXPECT_GT(suspects.size(), 1);
  EXPECT_THAT(suspects, testing::Each(HasSubstr(std::min(link.first, link.second))));
}

TEST_P(AnySeed, SilentHopsAndAFewWrongPathsDoNotHideTheLink) {
  const Link link = some_link();
  fabric.faults[link].delay_us = 10 * fabric.link_us;
  std::vector<Observation> observations = fabric.probe();
  for (size_t i = 0; i < observations.size(); ++i) {
    Path& path = *observations[i].path;
    if (path.size() == 3 && i / 2 % 3 == 0) path[1] = {};
    if (path.size() == 3 && i / 2 % 20 == 1)
      path[1].name = path[1].name == "spine1" ? "spine2" : "spine1";
  }
  EXPECT_EQ(groups_of(fabric.diagnose(observations)), exactly({link}));
}

TEST_P(AnySeed, OneOddFlowBlamesNothingAndIsNotHealthy) {
  std::vector<Observation> observations = fabric.probe();
  const size_t odd = observations.size() - 2 - 2 * (random() % 10);
  for (Observation& o : std::span(observations).subspan(odd, 2)) {
    o.lost_forward = o.lost = o.sent / 2;
    for (double& us : o.rtt_us) us *= 50;
  }
  const Verdict verdict = fabric.diagnose(observations);
  EXPECT_EQ(verdict.status, Status::unknown);
  EXPECT_THAT(verdict.reason,
              HasSubstr(observations[odd].src + " → " + observations[odd].dst + " lost "));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("No link explains")));
}

TEST_P(AnySeed, TheOrderOfRecordsDoesNotMatter) {
  fabric.faults[some_link()] = {.delay_us = 5 * fabric.link_us};
  std::vector<Observation> observations = fabric.probe();
  const Groups before = groups_of(fabric.diagnose(observations));
  std::ranges::shuffle(observations, random);
  EXPECT_EQ(before.size(), 1);
  EXPECT_EQ(groups_of(fabric.diagnose(observations)), before);
}

class Diagnose : public testing::Test {
 protected:
  Fabric fabric{3, 2, 2};
  const Link uplink{"leaf1", "spine2"};
  const Link host_link{"leaf2", "gpu3/nic0"};
};

TEST_F(Diagnose, DelayOnAHostsCableHasNoDirectionButLossHas) {
  fabric.faults[host_link] = {.delay_us = 5};
  EXPECT_EQ(groups_of(fabric.check()), one(either_way(host_link)));
  fabric.faults[host_link] = {.loss = 0.03};
  EXPECT_EQ(groups_of(fabric.check()), exactly({host_link}));
}

TEST_F(Diagnose, AllOfALeafsUplinksLookLikeItsDownlinks) {
  const Link other{"leaf1", "spine1"};
  fabric.faults = {{uplink, {.delay_us = 5}}, {other, {.delay_us = 5}}};
  EXPECT_EQ(groups_of(fabric.check()), (Groups{either_way(uplink), either_way(other)}));
  fabric.faults[other].delay_us = 15;
  EXPECT_EQ(groups_of(fabric.check()), exactly({uplink, other}));
}

TEST_F(Diagnose, TwoLinksOfASwitchAreNotTheSwitch) {
  const Link a{"spine1", "leaf2"};
  const Link b{"spine1", "leaf3"};
  fabric.faults = {{a, {.delay_us = 5}}, {b, {.delay_us = 5}}};
  EXPECT_EQ(groups_of(fabric.check()), exactly({a, b}));
  fabric.faults[{"spine1", "leaf1"}].delay_us = 5;
  EXPECT_EQ(groups_of(fabric.check()), one({"switch spine1"}));
}

// Two delays on one leaf or spine overlap on many flows, where they pass for one of twice the size.
TEST(DiagnosePairs, OverlappingDelaysAreToldApartForAnySeed) {
  const std::vector<std::pair<Link, Link>> pairs{{{"spine2", "leaf1"}, {"leaf1", "spine1"}},
                                                 {{"spine1", "leaf3"}, {"leaf3", "spine1"}}};
  for (const uint64_t seed : {44, 55, 132, 182}) {
    for (const auto& [a, b] : pairs) {
      Fabric fabric(3, 2, 2, seed);
      fabric.faults = {{a, {.delay_us = 5}}, {b, {.delay_us = 5}}};
      EXPECT_EQ(groups_of(fabric.check()), exactly({a, b})) << "seed " << seed;
    }
  }
}

TEST_F(Diagnose, BothDirectionsOfOneCableAreTwoFindings) {
  const Link back{"spine2", "leaf1"};
  fabric.faults = {{uplink, {.delay_us = 5}}, {back, {.delay_us = 5}}};
  EXPECT_EQ(groups_of(fabric.check()), exactly({uplink, back}));
}

TEST_F(Diagnose, ASlowNicIsNotItsCable) {
  fabric.faults = {{host_link, {.delay_us = 5}}, {{"gpu3/nic0", "gpu3/nic0"}, {.delay_us = 5}}};
  const Verdict verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), one({"NIC gpu3/nic0"}));
  EXPECT_EQ(verdict.findings[0].cause, Cause::added_delay);
}

TEST_F(Diagnose, ASlowResponderBlamesNoLink) {
  std::vector<Observation> observations = fabric.probe();
  for (Observation& o : observations) {
    const bool slow = o.dst == "gpu3/nic0" && o.src != o.dst;
    o.responder_us = {slow ? 300.0 : 2.0};
    for (double& us : o.rtt_us) us += o.responder_us[0];
  }
  EXPECT_EQ(groups_of(fabric.diagnose(observations)), one({"host gpu3"}));
}

TEST_F(Diagnose, SizeGivesTheCause) {
  fabric.faults[uplink] = {.delay_us = 8, .large_only = true};
  Verdict verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), exactly({uplink}));
  EXPECT_EQ(verdict.findings[0].cause, Cause::reduced_rate);
  fabric.faults[uplink] = {.loss = 0.7, .large_only = true};
  verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), exactly({uplink}));
  EXPECT_EQ(verdict.findings[0].cause, Cause::silent_drop);
  fabric.faults[uplink].loss = 1;
  verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), exactly({uplink}));
  EXPECT_EQ(verdict.findings[0].cause, Cause::small_mtu);
}

TEST_F(Diagnose, ADeadLinkIsNamed) {
  fabric.faults[uplink].loss = 1;
  const Verdict verdict = fabric.check();
  ASSERT_EQ(groups_of(verdict), exactly({uplink}));
  EXPECT_GT(verdict.findings[0].loss_rate, 0.99);
}

TEST_F(Diagnose, ALongCableIsNotAFault) {
  fabric.faults[uplink].delay_us = 0.5;
  EXPECT_EQ(fabric.check().status, Status::healthy);
}

TEST_F(Diagnose, LossEverywhereBlamesNoLinkAndClearsNone) {
  fabric.background_loss = 0.01;
  const Verdict verdict = fabric.check();
  EXPECT_EQ(verdict.status, Status::unknown);
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("every link alike")));
}

TEST_F(Diagnose, TooFewPacketsAreUnknown) {
  fabric.probes = 2;
  const Verdict verdict = fabric.check();
  EXPECT_EQ(verdict.status, Status::unknown);
  EXPECT_EQ(verdict.unobserved.size(), 24);
  EXPECT_EQ(fabric.diagnose({}).status, Status::unknown);
}

TEST_F(Diagnose, ALinkThatNoFlowCrossesIsUnobserved) {
  std::vector<Observation> observations = fabric.probe();
  std::erase_if(observations,
                [](const Observation& o) { return o.src == "gpu6/nic0" || o.dst == "gpu6/nic0"; });
  const Verdict verdict = fabric.diagnose(observations);
  EXPECT_EQ(verdict.status, Status::healthy);
  std::set<std::string> unobserved;
  for (const LinkId link : verdict.unobserved)
    unobserved.insert(Suspect::of_link(*verdict.fabric, link).label());
  EXPECT_EQ(unobserved, either_way({"leaf3", "gpu6/nic0"}));
}

TEST_F(Diagnose, PathLinesApplyToOtherRecords) {
  fabric.faults[uplink].delay_us = 5;
  std::vector<Observation> observations = fabric.probe();
  for (Observation& o : observations) o.path = o.return_path = std::nullopt;
  for (const Observation& o : fabric.probe()) {
    observations.push_back({.src = o.src, .dst = o.dst, .sport = o.sport, .path = o.path});
    observations.push_back(
        {.src = o.dst, .dst = o.src, .sport = o.return_sport, .path = o.return_path});
  }
  EXPECT_EQ(groups_of(fabric.diagnose(observations)), exactly({uplink}));
}

TEST_F(Diagnose, WithoutATopologyThePathsMakeOne) {
  fabric.faults[uplink].delay_us = 5;
  const std::vector<Observation> observations = fabric.probe();
  fabric.topology = {};
  const Verdict verdict = fabric.diagnose(observations);
  EXPECT_EQ(groups_of(verdict), exactly({uplink}));
  EXPECT_EQ(verdict.fabric->link_count(), 24);
}

TEST_F(Diagnose, NicsThatNeverReachedEachOtherAreNotLossUnlessCablesJoinThem) {
  std::vector<Observation> observations = fabric.probe();
  for (uint16_t sport = 1; sport <= 3; ++sport) {
    observations.push_back(
        {.src = "gpu1/nic0", .dst = "gpu1/rail2", .sport = sport, .sent = 500, .lost = 500});
  }
  EXPECT_EQ(fabric.diagnose(observations).status, Status::healthy);
  fabric.topology.add_cable({fabric.topology.add_node({.name = "gpu1/rail2"})},
                            {*fabric.topology.find("leaf1")});
  EXPECT_EQ(groups_of(fabric.diagnose(observations)), exactly({{"leaf1", "gpu1/rail2"}}));
}

TEST_F(Diagnose, APortTellsParallelCablesApart) {
  Topology pair;
  const NodeId a = pair.add_node({.kind = Node::Kind::network_switch, .name = "a"});
  const NodeId b = pair.add_node({.kind = Node::Kind::network_switch, .name = "b"});
  pair.add_cable({pair.add_node({.name = "x"})}, {a});
  pair.add_cable({pair.add_node({.name = "y"})}, {b});
  for (const char* port : {"p1", "p2"}) pair.add_cable({a, port}, {b, port});
  fabric.topology = pair;
  std::vector<Observation> observations;
  for (uint16_t sport = 0; sport < 12; ++sport) {
    const bool bad = sport % 2 == 0;
    observations.push_back({.src = "x",
                            .dst = "y",
                            .sport = sport,
                            .sent = 1000,
                            .lost = bad ? 30U : 0U,
                            .path = Path{{"a"}, {"b", bad ? "p2" : "p1"}}});
  }
  const Verdict verdict = fabric.diagnose(observations);
  ASSERT_EQ(groups_of(verdict), exactly({{"a", "b"}}));
  EXPECT_EQ(verdict.findings[0].suspect.to_port, "p2");
  EXPECT_TRUE(verdict.findings[0].alternatives.empty());
}

TEST(DiagnoseWide, WithoutPathsADeadLinkHasNoDirectionAndIsNeverCertain) {
  Fabric fabric{4, 6, 2};
  const Link link{"leaf1", "spine2"};
  fabric.faults[link].loss = 1;
  std::vector<Observation> observations = fabric.probe();
  for (Observation& o : observations) o.path = o.return_path = std::nullopt;
  const Verdict verdict = fabric.diagnose(observations);
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(suspects_of(verdict.findings[0]), testing::IsSupersetOf(either_way(link)));
  EXPECT_LT(verdict.findings[0].confidence, 0.99);
}

TEST(DiagnoseLarge, ManyFaultsAtOnceAreAllNamed) {
  Fabric fabric(8, 4, 4);
  fabric.probes = 25;
  const std::initializer_list<Link> links{{"leaf1", "spine1"},
                                          {"spine1", "leaf2"},
                                          {"leaf5", "spine3"},
                                          {"spine4", "leaf8"},
                                          {"leaf7", "spine2"}};
  double delay = 2;
  for (const Link& link : links) fabric.faults[link].delay_us = delay *= 1.7;
  EXPECT_EQ(groups_of(fabric.check()), exactly(links));
}

}  // namespace
}  // namespace graylink::synthetic
