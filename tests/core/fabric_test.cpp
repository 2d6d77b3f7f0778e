// The graph: matching NICs, routing over it, discovering it and planning probes on it.
#include <deque>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/topology/discovery.hpp"
#include "core/topology/routing.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

const Path* nothing_traced(uint32_t /*src*/, uint32_t /*dst*/, uint16_t /*port_slot*/) {
  return nullptr;
}

std::map<std::string, float> shares_of(const Topology& fabric, const EcmpGroups& groups,
                                       const Route& route) {
  std::map<std::string, float> shares;
  for (const GroupId group : route) {
    for (const LinkId link : groups.links(group))
      shares[Suspect::of_link(fabric, link).label()] += groups.share(group);
  }
  return shares;
}

TEST(Topology, MatchesANicByAddressThenGuidThenHost) {
  Topology fabric;
  const NodeId a = fabric.add_node({.name = "h1/a", .host = "h1", .addresses = {"10.0.0.1"}});
  const NodeId b = fabric.add_node({.name = "h1/mlx5_1", .host = "h1", .guid = "00000000000000ab"});
  const NodeId c =
      fabric.add_node({.name = "h2/a", .host = "H2.example", .addresses = {"10.0.0.2"}});
  EXPECT_EQ(fabric.match({"h2", "x", "::ffff:10.0.0.1", "00000000000000ab"}), a);
  EXPECT_EQ(fabric.match({"h2", "x", "10.9.9.9", "00000000000000ab"}), b);
  EXPECT_EQ(fabric.match({"h1", "mlx5_1"}), b);
  EXPECT_EQ(fabric.match({"h2", "x", "2001:db8::1"}), c);
  EXPECT_EQ(fabric.match({"h1", "x"}), std::nullopt) << "it could be either NIC";
  EXPECT_EQ(fabric.match({"h2", "x", "10.9.9.9"}), std::nullopt) << "that NIC has another address";
}

TEST(Topology, AnAnycastAddressNamesNoSwitch) {
  Topology fabric;
  for (const char* name : {"a", "b"}) {
    fabric.add_node({.kind = Node::Kind::network_switch, .name = name, .addresses = {"10.0.0.1"}});
  }
  EXPECT_EQ(fabric.find("10.0.0.1"), std::nullopt);
}

TEST(Router, SpreadsAnUnknownHopOverThePathsThatFit) {
  const Topology fabric = Fabric(3, 2, 1).topology;
  Router router(fabric);
  const NodeId src = *fabric.find("gpu1/nic0");
  const NodeId dst = *fabric.find("gpu3/nic0");
  const std::map<std::string, float> even{{"gpu1/nic0 → leaf1", 1}, {"leaf1 → spine1", 0.5},
                                          {"leaf1 → spine2", 0.5},  {"spine1 → leaf3", 0.5},
                                          {"spine2 → leaf3", 0.5},  {"leaf3 → gpu3/nic0", 1}};
  const auto through = [&](const Path& path) {
    return router.route(src, waypoints(fabric, path), dst);
  };
  EXPECT_EQ(shares_of(fabric, router.groups(), *router.route(src, dst)), even);
  EXPECT_EQ(shares_of(fabric, router.groups(), *through({{}, {}, {}})), even);
  EXPECT_EQ(shares_of(fabric, router.groups(), *through({{}, {"SPINE2"}, {}})).size(), 4);
  EXPECT_FALSE(through({{"leaf2"}, {}, {}}));
  EXPECT_FALSE(through({{"leaf1"}, {"leaf3"}}));
}

// How routers choose the address that they answer from.
enum class Replies { inbound_port, loopback, outbound_port };

Topology discovered(Replies replies) {
  const Fabric truth(3, 2, 2);
  const auto number = [](const std::string& name) {
    return (name[0] == 's' ? 100 : 0) + (name[0] == 'l' ? 50 : 0) +
           name[name.find_first_of("123456789")] - '0';
  };
  Topology fabric;
  for (uint32_t i = 0; i < 6; ++i) fabric.add_node({.name = Fabric::nic(i)});
  std::deque<Path> paths;
  std::vector<Trace> traces;
  std::vector<PlannedFlow> legs;  // agents trace replies too
  for (const PlannedFlow& flow : truth.plan()) {
    legs.insert(legs.end(), {flow, {flow.dst, flow.src, flow.return_slot}});
  }
  for (const PlannedFlow& flow : legs) {
    Path& path = paths.emplace_back();
    for (const auto& [from, to] : truth.links_on(flow.src, flow.dst, flow.port_slot)) {
      if (to.starts_with("gpu")) continue;
      int port = replies == Replies::loopback ? 0 : number(from);
      // A reply's own hash chooses among the uplinks that lead back.
      if (replies == Replies::outbound_port && from.starts_with("spine"))
        port = 101 + static_cast<int>(flow.src % 2);
      path.push_back({fmt::format("10.0.{}.{}", number(to), port)});
    }
    traces.push_back({flow.src, &path, flow.dst});
  }
  discover(traces, fabric);
  return fabric;
}

TEST(Discovery, FindsOneSwitchBehindItsManyAddresses) {
  for (const Replies replies : {Replies::inbound_port, Replies::loopback}) {
    const Topology fabric = discovered(replies);
    EXPECT_EQ(fabric.nodes().size(), 11);
    EXPECT_EQ(fabric.link_count(), 24);
  }
  const Topology fabric = discovered(Replies::inbound_port);
  EXPECT_EQ(fabric.node(*fabric.find("10.0.52.101")).name, "10.0.52.3") << "its lowest gateway";
}

TEST(Discovery, NeverTakesTwoSwitchesForOne) {
  const Topology fabric = discovered(Replies::outbound_port);
  for (const Node& node : fabric.nodes()) {
    std::set<std::string> owners;
    for (const std::string& address : node.addresses)
      owners.insert(address.substr(0, address.rfind('.')));
    EXPECT_LE(owners.size(), 1) << node.name;
  }
}

TEST(Discovery, JoinsUntracedNicsByACableOrAnUnmappedNetwork) {
  Topology fabric;
  for (const char* name : {"a", "b", "c", "d", "e"}) fabric.add_node({.name = name});
  EXPECT_FALSE(join_untraced({{0, 0}, {0, 1}}, fabric));
  EXPECT_EQ(fabric.link_count(), 2);
  EXPECT_TRUE(join_untraced({{2, 3}, {3, 4}}, fabric));
  EXPECT_EQ(fabric.links_from(*fabric.find(kUnmappedNetwork)).size(), 3);
}

TEST(Planner, CoversEveryLinkForAnySeed) {
  for (int seed = 0; seed < 8; ++seed) {
    const Fabric fabric(2 + seed, 1 + seed % 4, 1 + seed % 3, seed);
    std::map<Link, int> crossings;
    for (const PlannedFlow& flow : fabric.plan()) {
      if (flow.src == flow.dst) continue;
      for (const Link& link : fabric.links_on(flow.src, flow.dst, flow.port_slot))
        ++crossings[link];
      for (const Link& link : fabric.links_on(flow.dst, flow.src, flow.return_slot))
        ++crossings[link];
    }
    EXPECT_EQ(crossings.size(), fabric.topology.link_count()) << "seed " << seed;
    for (const auto& [link, count] : crossings)
      EXPECT_GE(count, 6) << label(link) << ", seed " << seed;
  }
}

TEST(Planner, FlowsGrowWithLinksAndNotWithPairs) {
  const auto flows_per_link = [](const Fabric& fabric) {
    const size_t flows = plan_probes(fabric.topology, fabric.endpoints, {}, nothing_traced).size();
    return static_cast<double>(flows) / fabric.topology.link_count();
  };
  const double small = flows_per_link(Fabric(4, 4, 4));
  EXPECT_LT(small, 5.5);
  EXPECT_LT(flows_per_link(Fabric(32, 8, 8)), 1.2 * small);
}

TEST(Planner, WithoutCablesEachNicProbesItselfAndItsOwnRail) {
  Topology fabric;
  std::vector<ProbeEndpoint> endpoints;
  for (int i = 0; i < 80; ++i) {
    const std::string host = fmt::format("h{}", i / 8);
    endpoints.push_back(
        {fabric.add_node({.name = fmt::format("{}/nic{}", host, i % 8), .host = host}), 32});
  }
  const std::vector<PlannedFlow> flows = plan_probes(fabric, endpoints, {}, nothing_traced);
  EXPECT_EQ(flows.size(), 80 * 11);
  for (uint32_t nic = 0; nic < 80; ++nic) {
    const auto on_rail = [&](const PlannedFlow& f) { return f.src == nic && f.dst % 8 == nic % 8; };
    EXPECT_GE(std::ranges::count_if(flows, on_rail), 6);
  }
}

}  // namespace
}  // namespace graylink::synthetic
