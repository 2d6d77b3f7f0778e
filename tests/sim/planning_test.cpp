// The core's two planners, on fabrics whose forwarding they had no hand in.
#include <algorithm>
#include <utility>

#include <gtest/gtest.h>

#include "sim/simulation.hpp"

namespace graylink::sim {
namespace {

bool crosses(const Flow& flow, LinkId link) {
  return std::ranges::count(flow.out.taken, link) > 0 ||
         (flow.back && std::ranges::count(flow.back->taken, link) > 0);
}

const PathLookup kNothingTraced = [](uint32_t, uint32_t, uint16_t) { return nullptr; };

std::vector<ProbeEndpoint> endpoints_of(const Fabric& fabric) {
  std::vector<ProbeEndpoint> endpoints;
  endpoints.reserve(fabric.nics.size());
  for (const NodeId nic : fabric.nics) endpoints.push_back({nic, Traffic::kPortSlots});
  return endpoints;
}

TEST(Planner, GivesEveryWorkingLinkItsFlowsWithFewForEachNic) {
  for (const FabricSpec& spec :
       {FabricSpec{.shape = "fat-tree:8"}, FabricSpec{.shape = "fat-tree:8", .missing = 0.1},
        FabricSpec{.shape = "leaf-spine:8x4", .parallel = 2}, FabricSpec{.shape = "planes:512"}}) {
    const Simulation simulation({.fabric = spec});
    const Fabric& fabric = simulation.fabric();
    std::vector<int> legs(fabric.lines.size());
    for (const Flow& flow : simulation.flows()) {
      for (const Leg& leg : {flow.out, flow.back.value_or(Leg{})}) {
        ASSERT_EQ(leg.taken.empty(), leg.src == leg.dst) << "a pair that no cables join";
        for (const LinkId link : leg.taken) ++legs[link];
      }
    }
    for (LinkId link = 0; link < legs.size(); ++link) {
      EXPECT_GE(legs[link], fabric.lines[link].plugged ? 5 : 0) << spec.shape << " " << link;
    }
    EXPECT_LT(simulation.flows().size(), (12 + 12 * spec.parallel) * fabric.nics.size());
  }
}

TEST(Planner, AddsNothingToAPlanThatIsComplete) {
  const Fabric fabric = build_fabric({.shape = "fat-tree:6"}, 1);
  const auto endpoints = endpoints_of(fabric);
  const auto plan = plan_probes(fabric.topology, endpoints, {}, kNothingTraced);
  EXPECT_LT(plan.size(), 12.5 * static_cast<double>(endpoints.size()));
  EXPECT_EQ(plan_probes(fabric.topology, endpoints, plan, kNothingTraced).size(), 0);
}

TEST(Planner, TakesInNicsThatJoinOneAtATime) {
  const Fabric fabric = build_fabric({}, 1);
  Topology uncabled;
  for (const Node& node : fabric.topology.nodes()) uncabled.add_node(node);
  const auto all = endpoints_of(fabric);
  for (const Topology* topology : {&fabric.topology, &std::as_const(uncabled)}) {
    std::vector<PlannedFlow> plan;
    for (size_t joined = 1; joined <= all.size(); ++joined) {
      const auto added = plan_probes(*topology, std::span(all).first(joined), plan, kNothingTraced);
      plan.insert(plan.end(), added.begin(), added.end());
    }
    for (uint32_t id = 0; id < all.size(); ++id) {
      const auto own = [&](const PlannedFlow& f) { return f.src == id && f.dst == id; };
      const auto shared = [&](const PlannedFlow& f) { return (f.src == id) != (f.dst == id); };
      EXPECT_EQ(std::ranges::count_if(plan, own), 1) << id;
      EXPECT_GE(std::ranges::count_if(plan, shared), kFlowsPerLink) << id;
    }
  }
}

class FollowUps : public testing::Test {
 protected:
  void SetUp() override { verdict.fabric = std::make_shared<const Topology>(fabric.topology); }

  Suspect suspect(LinkId link) const { return Suspect::of_link(fabric.topology, link); }

  // The route of some flow between pods.
  Route long_route() const {
    return std::ranges::find(simulation.flows(), 6, [](auto& f) { return f.out.taken.size(); })
        ->out.taken;
  }

  template <class Chosen>
  double rate(Chosen chosen) const {
    double sum = 0;
    for (const Flow& flow : simulation.flows()) sum += chosen(flow) ? flow.follow_up_rate : 0;
    return sum;
  }

  double total_rate() const {
    return rate([](const Flow&) { return true; });
  }

  static double busiest(const Simulation& of) {
    std::vector<double> packets(of.fabric().topology.nodes().size());
    for (const Flow& flow : of.flows()) {
      packets[flow.out.src] += flow.follow_up_rate;
      packets[flow.out.dst] += flow.follow_up_rate;
    }
    return std::ranges::max(packets);
  }

  Simulation simulation{{.fabric = {.shape = "fat-tree:6"}}};
  const Fabric& fabric = simulation.fabric();
  Verdict verdict;
};

TEST_F(FollowUps, AskNothingThatProbesCannotSettle) {
  const Route route = long_route();
  verdict.findings = {{.suspect = suspect(route[2])},
                      {.suspect = suspect(route[0]), .alternatives = {suspect(reverse(route[0]))}}};
  verdict.doubts = {{.suspect = {.kind = Suspect::Kind::host, .name = "gpu1"}},
                    {.suspect = suspect(route[1]), .symptom = Symptom::light}};
  simulation.follow_up(verdict, 100);
  EXPECT_EQ(total_rate(), 0);
}

TEST_F(FollowUps, PutManyPacketsOverADoubtedLinkWithinEachNicsLimit) {
  const LinkId link = long_route()[2];
  verdict.doubts = {{.suspect = suspect(link), .symptom = Symptom::loss, .confidence = 0.4}};
  simulation.follow_up(verdict, 100);
  EXPECT_GT(rate([&](const Flow& flow) { return crosses(flow, link); }), 300);
  EXPECT_EQ(rate([&](const Flow& flow) { return !crosses(flow, link); }), 0);
  EXPECT_NEAR(busiest(simulation), 100, 1e-6);
}

TEST_F(FollowUps, TakeATenthOfASlowLinksTime) {
  const LinkId link = long_route()[2];
  const auto over_it = [&](const Flow& flow) { return crosses(flow, link); };
  verdict.doubts = {{.suspect = suspect(link), .confidence = 0.99, .added_delay_us = 4000}};
  simulation.follow_up(verdict, 100);
  EXPECT_GT(rate(over_it), 300);
  verdict.doubts[0].large_packets = true;
  simulation.follow_up(verdict, 100);
  EXPECT_NEAR(rate(over_it), 25, 5);
  verdict.doubts[0].large_packets = false;
  verdict.sending_us = 1000;
  simulation.follow_up(verdict, 100);
  EXPECT_NEAR(rate(over_it), 50, 10);
  verdict.doubts[0].cause = Cause::congestion;
  verdict.doubts[0].added_delay_us = 100'000;
  simulation.follow_up(verdict, 100);
  EXPECT_NEAR(rate(over_it), 25, 5) << "a long queue is not the time of one probe";
}

TEST_F(FollowUps, CrossEachAlternativeWithoutTheOther) {
  const Route route = long_route();
  verdict.findings = {
      {.suspect = suspect(route[2]), .alternatives = {suspect(route[3])}, .confidence = 1}};
  simulation.follow_up(verdict, 100);
  const auto only = [&](LinkId one, LinkId other) {
    return rate([&](const Flow& flow) { return crosses(flow, one) && !crosses(flow, other); });
  };
  EXPECT_GT(only(route[2], route[3]), 0.3 * total_rate());
  EXPECT_GT(only(route[3], route[2]), 0.3 * total_rate());
}

TEST_F(FollowUps, TellANicFromItsCableByItsProbeToItself) {
  const NodeId nic = fabric.nics[0];
  verdict.findings = {{.suspect = suspect(fabric.uplink(nic)),
                       .alternatives = {Suspect::of_node(fabric.topology, nic)},
                       .confidence = 1}};
  simulation.follow_up(verdict, 100);
  EXPECT_GT(rate([&](const Flow& flow) { return flow.out.src == nic && flow.out.dst == nic; }), 15);
}

TEST_F(FollowUps, GuessAtPathsOverALinkThatThePlanDoesNotCross) {
  const LinkId link = long_route()[2];
  verdict.doubts = {{.suspect = suspect(link), .symptom = Symptom::loss, .confidence = 0.4}};
  const auto endpoints = endpoints_of(fabric);
  const auto guesses = plan_follow_ups(verdict, endpoints, {}, kNothingTraced, 100);
  EXPECT_GE(guesses.size(), 4);
  const Forwarding forwarding(fabric);
  for (const FollowUp& guess : guesses) {
    const auto ways = forwarding.spread(fabric.nics[guess.flow.src], fabric.nics[guess.flow.dst]);
    EXPECT_TRUE(std::ranges::any_of(ways, [&](auto& way) { return way.first / 2 == link / 2; }));
  }
}

TEST_F(FollowUps, WhereNothingWasProbingTheRestOfThePacketsSweepEveryLink) {
  Simulation quiet({.fabric = {.shape = "fat-tree:6"}, .packets_per_second = 0});
  verdict.doubts = {
      {.suspect = suspect(long_route()[2]), .symptom = Symptom::loss, .confidence = 0.4}};
  quiet.follow_up(verdict, 100);
  EXPECT_NEAR(busiest(quiet), 100, 1e-6);
  for (LinkId link = 0; link < fabric.lines.size(); ++link) {
    double packets = 0;
    for (const Flow& flow : quiet.flows()) packets += crosses(flow, link) ? flow.follow_up_rate : 0;
    EXPECT_GT(packets, 5) << link;
  }
}

}  // namespace
}  // namespace graylink::sim
