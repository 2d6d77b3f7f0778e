// The hardware paths, against fake NICs.
#include "verbs/prober.hpp"

#include <atomic>
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include "tests/support/expect_error.hpp"
#include "tests/support/fake_verbs.hpp"
#include "verbs/datagram_port.hpp"
#include "verbs/load_connection.hpp"
#include "verbs/train_timer.hpp"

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

fake::Device infiniband(const std::string& name, uint16_t lid) {
  return {.name = name, .gids = {{"fe80::2:c903:0:" + name}}, .lid = lid};
}

fake::Device virtual_function(const std::string& name, uint16_t lid) {
  fake::Device device = infiniband(name, lid);
  device.requires_grh = true;
  return device;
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
  const Time give_up = Clock::now() + 30s;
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
      sum.train_us.insert(sum.train_us.end(), o.train_us.begin(), o.train_us.end());
      std::ranges::copy(o.return_train_us, std::back_inserter(sum.return_train_us));
      sum.prober_us.insert(sum.prober_us.end(), o.prober_us.begin(), o.prober_us.end());
    }
    if (sum.sent >= count || Clock::now() > give_up) a.finish();
  }
  EXPECT_GE(sum.sent, count);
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

TEST(Ports, FollowNcclsSettings) {
  fake::Device two = connectx("mlx5_1", "192.0.2.1");
  two.gids.insert(two.gids.end(), {{"::ffff:198.51.100.1"}, {"2001:db8::1"}});
  fake::Device tenant = infiniband("mlx5_10", 7);
  tenant.pkeys = {0xFFFF, 0x0005, 0x8006};
  const fake::Hardware hardware({two, connectx("mlx5_2", "192.0.2.2"), tenant}, perfect);
  const auto ports_by = [](const std::string& conf, PortChoice choice = {}) {
    choice.nccl.add(conf, "nccl.conf");
    return find_ports(choice);
  };
  EXPECT_EQ(ports_by("NCCL_IB_GID_INDEX=4\r\nNCCL_IB_GID_INDEX=3").at(0).ip, "198.51.100.1");
  EXPECT_EQ(ports_by("NCCL_IB_GID_INDEX=0").at(0).ip, "192.0.2.1") << "which is RoCE v1";
  EXPECT_EQ(ports_by("#NCCL_IB_GID_INDEX=4").at(0).ip, "192.0.2.1");
  EXPECT_EQ(ports_by("NCCL_IB_ADDR_RANGE=198.51.96.0/20").at(0).ip, "198.51.100.1");
  EXPECT_EQ(ports_by("NCCL_IB_ADDR_FAMILY=AF_INET6").at(0).ip, "2001:db8::1");
  EXPECT_EQ(ports_by("NCCL_IB_PKEY=2").at(2).partition, 2);
  EXPECT_EQ(ports_by("NCCL_IB_PKEY=1").at(2).partition, 0) << "limited members cannot talk";
  EXPECT_EQ(ports_by("NCCL_IB_HCA=mlx5_1").size(), 2);
  EXPECT_EQ(ports_by("NCCL_IB_HCA==mlx5_1:1,mlx5_2:2").size(), 1);
  EXPECT_EQ(ports_by("NCCL_IB_HCA=^mlx5_1").at(0).name, "mlx5_2");
  EXPECT_EQ(ports_by("NCCL_IB_HCA=^mlx5_1", {.devices = {"mlx5_1"}}).size(), 1);
}

TEST(Ports, SayWhyTheyCannotBeUsed) {
  fake::Device down = connectx("a", "192.0.2.1");
  down.state = IBV_PORT_DOWN;
  const fake::Device old{.name = "b", .gids = {{"fe80::1", IBV_GID_TYPE_ROCE_V1}}};
  const fake::Hardware hardware({down, old, {.name = "efa_0", .vendor = 0x1D0F}}, perfect);

  EXPECT_THAT(find_ports({}).at(2).problem, HasSubstr("EFA is not probed"));
  EXPECT_THAT(find_ports({}).at(0).problem, HasSubstr("the port is down"));
  EXPECT_THAT(find_ports({}).at(1).problem, HasSubstr("no RoCE v2 GID"));
  EXPECT_THAT(error_of([] { find_ports({.devices = {"a:2"}}); }),
              HasSubstr("this host has a, b and efa_0"));
}

TEST(Ports, AreGivenUpForAnEventThatChangesThem) {
  const fake::Hardware hardware({virtual_function("a", 7)}, perfect);
  const PortInfo port = find_ports({}).at(0);
  const auto after = [&](std::initializer_list<ibv_event_type> events) {
    for (const ibv_event_type event : events) fake::Hardware::raise("a", event);
    return look_for_changes(std::array{&port}).at(0);
  };
  EXPECT_EQ(after({IBV_EVENT_CLIENT_REREGISTER}), "");
  EXPECT_EQ(after({IBV_EVENT_PKEY_CHANGE, IBV_EVENT_SM_CHANGE}), "its partitions have changed");
  EXPECT_EQ(after({IBV_EVENT_DEVICE_FATAL}), "the device has failed or was reset");
  fake::Hardware::readdress({.name = "a", .gids = {{"fe80::1"}}});
  EXPECT_EQ(after({}), "its address has changed");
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

TEST(Prober, NicsThatStampAreWokenOnlyByProbes) {
  std::atomic<uint64_t> probes = 0;
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")},
                                [&](const fake::Packet& p) {
                                  probes += p.from == "a" ? 1 : 0;
                                  return 500ns;
                                });
  const uint64_t before = fake::Hardware::wakes();
  const Observation sum = probe(200);
  const uint64_t trains = (probes - sum.rtt_us.size()) / kTrainPackets;
  EXPECT_EQ(sum.rtt_us.size() + trains * kTrainPackets, probes);
  EXPECT_LE(fake::Hardware::wakes() - before, sum.rtt_us.size() + trains);
}

TEST(Prober, TimesATrainEachWayAfterEveryHundredProbes) {
  fake::Device narrow = connectx("b", "192.0.2.2");
  narrow.train_spacing = 200ns;
  narrow.clock_khz = 156'250;
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), narrow}, perfect);
  const Observation sum = probe(500);
  EXPECT_THAT(sum.train_us, Each(DoubleNear(0.083, 0.002)));
  EXPECT_THAT(sum.return_train_us, Each(DoubleNear(0.2, 0.002)));
  EXPECT_GE(sum.train_us.size(), 2);
  EXPECT_LE(sum.train_us.size(), 2 + sum.sent / Prober::kProbesPerTrain);
}

TEST(Prober, AFlowsSecondTrainComesEarlyToPutItOutOfStepWithOthers) {
  int fewest_between = Prober::kProbesPerTrain;
  for (int run = 0; run < 8; ++run) {
    int in_trains = 0;
    int between = 0;
    const fake::Hardware hardware({connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")},
                                  [&](const fake::Packet& p) {
                                    if (p.from == "a" && p.is_in_train) ++in_trains;
                                    if (p.from == "a" && !p.is_in_train)
                                      between += in_trains == kTrainPackets ? 1 : 0;
                                    return perfect(p);
                                  });
    probe(150);
    ASSERT_GE(in_trains, kTrainPackets);
    fewest_between = std::min(fewest_between, between);
  }
  EXPECT_LT(fewest_between, Prober::kProbesPerTrain - 10);
}

TEST(Prober, ATrainThatLosesAPacketIsNeitherAnsweredNorLoss) {
  int sent = 0;
  int answered = 0;
  const fake::Hardware hardware(
      {connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")}, [&](const fake::Packet& p) {
        if (p.is_in_train) ++(p.from == "a" ? sent : answered);
        return p.is_in_train && sent % kTrainPackets == 5 ? std::nullopt : perfect(p);
      });
  const Observation sum = probe(200);
  EXPECT_EQ(sum.lost, 0);
  EXPECT_THAT(sum.train_us, testing::IsEmpty());
  EXPECT_GE(sent, kTrainPackets);
  EXPECT_EQ(answered, 0);
}

TEST(TrainTimer, BearsAFewLateStampsAndRefusesATrainThatWasReadAtOnce) {
  const auto spacing_of = [](auto lateness) {
    TrainTimer timer;
    std::optional<std::chrono::nanoseconds> spacing;
    for (uint8_t i = 0; i < kTrainPackets; ++i)
      spacing = timer.add({.message = {.position = i}, .time = Time(i * 1ms + lateness(i))}, {});
    return spacing;
  };
  EXPECT_EQ(spacing_of([](int i) { return i == 0 || i == 13 ? 900us : 0us; }), 1ms);
  EXPECT_EQ(spacing_of([](int i) { return std::max(14 - i, 0) * 999us; }), std::nullopt);
}

TEST(TrainTimer, TimesATrainThatTheHostsCpusReordered) {
  TrainTimer timer;
  for (int train = 0; train < 2; ++train) {
    std::optional<std::chrono::nanoseconds> spacing;
    for (uint8_t i = 0; i < kTrainPackets; ++i) {
      EXPECT_EQ(spacing, std::nullopt);
      const auto swapped = static_cast<uint8_t>(i ^ 1U);
      spacing = timer.add({.message = {.position = swapped}, .time = Time(i * 1ms)}, {});
    }
    EXPECT_EQ(spacing, 1ms);
  }
}

TEST(Prober, FallsBackToSoftwareStampsAtEitherEnd) {
  for (const auto& [end, refusal] : {std::pair{0, &fake::Device::refuses_stamped_queues},
                                     {1, &fake::Device::refuses_stamped_queues},
                                     {0, &fake::Device::stamps_only_real_time}}) {
    std::vector devices{connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")};
    devices[end].*refusal = true;
    const fake::Hardware hardware(devices, perfect);
    const Observation sum = probe(20);
    EXPECT_EQ(sum.clock, Observation::Clock::software);
    EXPECT_FALSE(sum.rtt_us.empty());
    EXPECT_EQ(fake::Hardware::live_objects(), 0);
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
  const Observation sum = probe(20, {}, {.service = {106, 3}, .port_slot = 5});
  EXPECT_THAT(sizes["a"], ElementsAre(64, 2048));
  EXPECT_THAT(sizes["b"], ElementsAre(64, 2048));
  EXPECT_THAT(classes, ElementsAre(std::pair(106, 3)));
  EXPECT_THAT(sports, ElementsAre(sum.sport));
}

TEST(Prober, PortSlotsHaveDistinctPortsOnlyWhereTheDriverIsKnown) {
  fake::Device other = connectx("b", "192.0.2.2");
  other.vendor = 0x14E4;
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), other}, perfect);
  const std::vector<uint16_t> port_slots = Prober(find_ports({}).at(0)).endpoint().port_slots;
  EXPECT_EQ(std::set(port_slots.begin(), port_slots.end()).size(), port_slots.size());
  EXPECT_THAT(port_slots, Each(testing::Gt(0xC000)));
  EXPECT_THAT(Prober(find_ports({}).at(1)).endpoint().port_slots, Each(0));
}

TEST(Prober, LeavesByEveryMemberOfABondAndTracesNoPath) {
  fake::Device bond = connectx("mlx5_bond_0", "192.0.2.1");
  bond.bond_members = 2;
  std::set<unsigned> members;
  const fake::Hardware hardware({bond, connectx("z", "192.0.2.2")}, [&](const fake::Packet& p) {
    if (p.from != "z") members.insert(p.member);
    return 500ns;
  });
  {
    DatagramPort port(find_ports({}).at(0));
    const DatagramPort peer(find_ports({}).at(1));
    for (uint16_t slot = 0; slot < 2; ++slot)
      port.send(port.resolve(peer.endpoint().address, slot, {}), {}, kMessageBytes, 0);
  }
  EXPECT_THAT(members, ElementsAre(0, 1));
  EXPECT_FALSE(probe(10).sport) << "without which nothing is traced";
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

TEST(Prober, ReachesAnInfinibandPortThatRequiresGlobalRouting) {
  for (const fake::Device& sender : {virtual_function("a", 9), infiniband("a", 7)}) {
    const fake::Hardware hardware({sender, virtual_function("b", 9)}, perfect);
    EXPECT_EQ(probe(20).lost, 0);
  }
  const fake::Hardware hardware({virtual_function("a", 9)}, perfect);
  const DatagramPort port(find_ports({}).at(0));
  EXPECT_THAT([&] { port.resolve({.lid = 7}, 0, {}); },
              testing::ThrowsMessage<OsError>(HasSubstr("requires global routing")));
}

TEST(Prober, UsesAPartitionInWhichBothEndsAreFullMembers) {
  std::vector devices{infiniband("a", 7), infiniband("b", 8), infiniband("c", 9)};
  devices[0].pkeys = {0x7FFF, 0x8000, 0x8005, 0x8003, 0};
  devices[1].pkeys = {0x7FFF, 0x8003, 0x8005, 0x0001};
  devices[2].pkeys = {0x7FFF, 0x8000, 0};
  const fake::Hardware hardware(devices, perfect);
  EXPECT_EQ(probe(20).lost, 0);
  EXPECT_THAT(find_ports({}).at(2).problem, HasSubstr("a full member of no partition"));
}

TEST(Prober, TellsWhichWayAProbeWasLost) {
  int out = 0;
  int back = 0;
  const fake::Hardware hardware(
      {connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")}, [&](const fake::Packet& p) {
        const bool lose =
            p.size > 64 && !p.is_in_train && (p.from == "a" ? ++out <= 3 : ++back <= 5);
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
  // What was posted with it is flushed too: after a late wake-up, a whole burst.
  EXPECT_THAT(probe(300).lost, testing::AllOf(testing::Ge(1), testing::Le(64)));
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

TEST(Load, ConnectsOverThePathAndInThePartitionOfItsProbes) {
  fake::Device tenant = virtual_function("b", 9);
  tenant.pkeys = {0x7FFF, 0x8003};
  const fake::Hardware hardware({connectx("a", "192.0.2.1"), tenant}, perfect);
  for (const uint16_t sport : std::array<uint16_t, 2>{0xC000, 0xD234}) {
    LoadConnection(find_ports({}).at(0))
        .connect({.peer = {.ip = "192.0.2.2"}, .mtu = 2048, .sport = sport}, {.qpn = 5});
    const ibv_qp_attr roce = fake::Hardware::last_connection().attributes;
    EXPECT_NE(roce.ah_attr.grh.flow_label, 0) << "the driver would choose one";
    EXPECT_EQ(ibv_flow_label_to_udp_sport(roce.ah_attr.grh.flow_label), sport);
    EXPECT_EQ(roce.path_mtu, IBV_MTU_2048);
  }
  EXPECT_NE(fake::Hardware::last_access() & IBV_ACCESS_RELAXED_ORDERING, 0);

  LoadConnection(find_ports({}).at(1))
      .connect({.peer = {.ip = "fe80::2:c903:0:c", .lid = 9}, .mtu = 4096}, {.qpn = 5});
  EXPECT_EQ(fake::Hardware::last_connection().pkey, 0x8003);
}

}  // namespace
}  // namespace graylink::verbs
