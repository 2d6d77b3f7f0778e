// The hardware paths, against fake NICs.
#include "verbs/prober.hpp"

#include <atomic>
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include "tests/support/expect_error.hpp"
#include "tests/support/fake_verbs.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;
using fake::connectx;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::optional<std::chrono::nanoseconds> perfect(const fake::Packet& /*packet*/) {
  return 500ns;
}

// Probes from the first device to the second until `count` are settled, and returns their sum.
Observation probe(uint64_t count, const PortChoice& choice = {}, ProbeTask task = {}) {
  const std::vector<PortInfo> ports = find_ports(choice);
  Prober a(ports.at(0));
  const Prober b(ports.at(1));
  task.src = "a";
  task.dst = "b";
  task.peer = {b.endpoint().address.ip, b.endpoint().address.lid, b.endpoint().address.qpn,
               b.endpoint().address.key + task.peer.key};
  task.large_size = std::min(a.endpoint().mtu, b.endpoint().mtu);
  a.assign({task}, 3000);

  Observation sum{.lost_forward = 0, .lost_return = 0};
  for (bool last = false; !last;) {
    std::this_thread::sleep_for(20ms);
    last = a.finished();
    for (const Observation& o : a.take().probes) {
      sum.sport = o.sport;
      sum.sent += o.sent;
      sum.lost += o.lost;
      *sum.lost_forward += *o.lost_forward;
      *sum.lost_return += *o.lost_return;
      if (!o.rtt_us.empty()) sum.clock = o.clock;
      sum.rtt_us.insert(sum.rtt_us.end(), o.rtt_us.begin(), o.rtt_us.end());
      sum.prober_us.insert(sum.prober_us.end(), o.prober_us.begin(), o.prober_us.end());
    }
    if (sum.sent >= count) a.finish();
  }
  return sum;
}

TEST(Ports, PreferARoutableRoceV2Gid) {
  fake::Device dual = connectx("mlx5_10", "192.0.2.1");
  dual.gids.insert(dual.gids.begin() + 2, {"2001:db8::1"});
  const fake::Hardware hardware({dual, connectx("mlx5_2", "192.0.2.2")}, perfect);

  const std::vector<PortInfo> ports = find_ports({});
  ASSERT_EQ(ports.size(), 2);
  EXPECT_EQ(ports[0].name, "mlx5_2");
  EXPECT_EQ(ports[1].ip, "192.0.2.1");
  EXPECT_EQ(ports[1].gid_index, 4);
  EXPECT_EQ(find_ports({.devices = {"mlx5_10:1"}, .ipv6 = true}).at(0).ip, "2001:db8::1");
  EXPECT_EQ(find_ports({.gid_index = 1}).at(0).ip, "fe80::1");
}

TEST(Ports, SayWhyTheyCannotBeUsed) {
  fake::Device down = connectx("a", "192.0.2.1");
  down.state = IBV_PORT_DOWN;
  const fake::Device old{.name = "b", .gids = {{"fe80::1", IBV_GID_TYPE_ROCE_V1}}};
  const fake::Hardware hardware({down, old}, perfect);

  EXPECT_THAT(find_ports({}).at(0).problem, HasSubstr("the port is down"));
  EXPECT_THAT(find_ports({}).at(1).problem, HasSubstr("no RoCE v2 GID"));
  EXPECT_THAT(error_of([] { find_ports({.devices = {"a:2"}}); }),
              HasSubstr("this host has a and b"));
}

TEST(Prober, NicStampsLeaveOnlyTheNetworksTime) {
  fake::Device slow_clock = connectx("b", "192.0.2.2");
  slow_clock.clock_khz = 156'250;
  const fake::Hardware hardware(
      {connectx("a", "192.0.2.1"), slow_clock},
      [](const fake::Packet& p) { return p.from == "a" ? 300ns : 700ns; });
  const Observation sum = probe(50);
  EXPECT_EQ(sum.lost, 0);
  EXPECT_EQ(sum.clock, Observation::Clock::hardware);
  EXPECT_GE(sum.rtt_us.size(), 50);
  EXPECT_THAT(sum.rtt_us, Each(DoubleNear(1.0, 0.02)));
  EXPECT_THAT(sum.prober_us, Each(testing::Gt(0)));
  EXPECT_EQ(fake::Hardware::live_objects(), 0);
}

TEST(Prober, FallsBackToSoftwareStampsAtEitherEnd) {
  for (const size_t end : {0, 1}) {
    std::vector devices{connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")};
    devices[end].refuses_stamped_queues = true;
    const fake::Hardware hardware(devices, perfect);
    const Observation sum = probe(20);
    EXPECT_EQ(sum.clock, Observation::Clock::software);
    EXPECT_FALSE(sum.rtt_us.empty());
  }
}

TEST(Prober, WhatWaitedForAStalledHostIsDeliveredAndOnlyNicStampsTimeIt) {
  for (const bool has_stamps : {false, true}) {
    std::vector devices{connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")};
    for (fake::Device& device : devices) device.refuses_stamped_queues = !has_stamps;
    int replies = 0;
    const fake::Hardware hardware(devices, [&](const fake::Packet& p) {
      // The fake's lock holds up both hosts.
      if (p.from == "b" && ++replies == 5) std::this_thread::sleep_for(300ms);
      return 500ns;
    });
    const Observation sum = probe(50);
    EXPECT_EQ(sum.lost, 0);
    EXPECT_EQ(sum.rtt_us.size() == sum.sent, has_stamps);
  }
}

TEST(Prober, BothDirectionsCarryTwoSizesInTheChosenClassFromTheReportedPort) {
  std::map<std::string, std::set<uint32_t>> sizes;
  std::set<std::pair<int, int>> classes;
  std::set<uint16_t> sports;
  fake::Device small_mtu = connectx("b", "192.0.2.2");
  small_mtu.mtu = IBV_MTU_2048;
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), small_mtu},
                                [&](const fake::Packet& p) {
                                  sizes[p.from].insert(p.size);
                                  classes.insert({p.address.grh.traffic_class, p.address.sl});
                                  if (p.from == "a") sports.insert(p.sport);
                                  return 500ns;
                                });
  const Observation sum = probe(20, {}, {.service = {106, 3}, .lane = 5});
  EXPECT_THAT(sizes["a"], ElementsAre(64, 2048));
  EXPECT_THAT(sizes["b"], ElementsAre(64, 2048));
  EXPECT_THAT(classes, ElementsAre(std::pair(106, 3)));
  EXPECT_THAT(sports, ElementsAre(sum.sport));
}

TEST(Prober, LanesHaveDistinctPortsOnlyWhereTheDriverIsKnown) {
  fake::Device other = connectx("b", "192.0.2.2");
  other.vendor = 0x14E4;
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), other}, perfect);
  const std::vector<uint16_t> lanes = Prober(find_ports({}).at(0)).endpoint().lanes;
  EXPECT_EQ(std::set(lanes.begin(), lanes.end()).size(), lanes.size());
  EXPECT_THAT(lanes, Each(testing::Gt(0xC000)));
  EXPECT_THAT(Prober(find_ports({}).at(1)).endpoint().lanes, Each(0));
}

TEST(Prober, AddressesInfinibandByLidAndIpv6ByGid) {
  {
    const fake::Hardware hardware(
        {{.name = "a", .gids = {{"fe80::2:c903:a1:b2c3"}}, .lid = 7}, {.name = "b", .lid = 9}},
        perfect);
    EXPECT_EQ(find_ports({}).at(0).guid, "0002c90300a1b2c3");
    const Observation sum = probe(20);
    EXPECT_EQ(sum.lost, 0);
    EXPECT_FALSE(sum.sport);
  }
  const fake::Hardware hardware(
      {{.name = "a", .gids = {{"2001:db8::1"}}}, {.name = "b", .gids = {{"2001:db8::2"}}}},
      perfect);
  EXPECT_EQ(probe(20).lost, 0);
}

TEST(Prober, TellsWhichWayAProbeWasLost) {
  int out = 0;
  int back = 0;
  const fake::Hardware hardware(
      {connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")}, [&](const fake::Packet& p) {
        const bool lose = p.size > 64 && (p.from == "a" ? ++out <= 3 : ++back <= 5);
        return lose ? std::nullopt : perfect(p);
      });
  const Observation sum = probe(50);
  EXPECT_EQ(sum.lost, 8);
  EXPECT_EQ(sum.lost_forward, 3);
  EXPECT_EQ(sum.lost_return, 5);
}

TEST(Prober, RecoversAQueuePairThatFailed) {
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")}, perfect);
  fake::Hardware::fail_next_send("a");
  EXPECT_THAT(probe(50).lost, testing::AllOf(testing::Ge(1), testing::Le(3)));
}

TEST(Prober, AnswersNoOneWithoutItsKey) {
  std::atomic<int> replies = 0;
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")},
                                [&](const fake::Packet& p) {
                                  if (p.from == "b") ++replies;
                                  return 500ns;
                                });
  const Observation sum = probe(1, {}, {.peer = {.key = 1}});
  EXPECT_EQ(sum.lost, sum.sent);
  EXPECT_EQ(replies, 0);
}

}  // namespace
}  // namespace graylink::verbs
