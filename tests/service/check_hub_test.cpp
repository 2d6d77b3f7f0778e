#include "service/check/check_hub.hpp"

#include <gmock/gmock.h>

#include "tests/support/expect_error.hpp"

namespace graylink::service {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Phase = HubOrders::Phase;

// Three ranks with one NIC each, whose reports the tests write. Every one goes through its
// encoding.
class CheckHubTest : public testing::Test {
 protected:
  HubOrders report(uint32_t rank, AgentReport content = {}) {
    content.rank = rank;
    if (content.ranks == 0) content.ranks = 3;
    if (content.host.empty()) content.host = "h" + std::to_string(rank);
    if (content.sequence == 0) content.sequence = ++sequence;
    if (!content.introduction) content.introduction = {.nics = {nic(rank)}};
    content.interval_s = 1;
    return decode_orders(encode(hub->rendezvous().sync(decode_report(encode(content)), now)));
  }

  static verbs::Endpoint nic(uint32_t rank) {
    return {.device = "d",
            .address = {.ip = "192.0.2." + std::to_string(rank), .key = UINT64_MAX - rank},
            .mtu = rank == 2 ? 1024U : 4096U,
            .port_slots = {50000, 50001}};
  }

  // Rank 0's report of ten probes to each of these NICs.
  AgentReport probes(std::initializer_list<std::string> nics, uint64_t lost) {
    const std::vector<Assignment> tasks = report(0).assignments.value();
    AgentReport made;
    for (const std::string& dst : nics) {
      const auto it = std::ranges::find(tasks, dst, [](const Assignment& a) { return a.task.dst; });
      made.samples.push_back({.kind = Observation::Kind::probe,
                              .src = "h0/d",
                              .dst = dst,
                              .sport = 50000,
                              .return_sport = 50001,
                              .sent = 10,
                              .lost = lost});
      made.tallies.push_back(
          {tasks.at(it - tasks.begin()).task.id, false, Tally::of(made.samples.back())});
    }
    return made;
  }

  bool tick(double seconds = 0) {
    const bool is_complete = hub->tick(now += seconds, false);
    hub->coordinator().wait_for_planning();
    return is_complete;
  }

  void join(std::initializer_list<uint32_t> ranks) {
    for (const uint32_t rank : ranks) report(rank);
    tick();
    tick();
  }

  // Lets time pass while these ranks report.
  void run(int seconds, std::initializer_list<uint32_t> ranks) {
    for (int i = 0; i < seconds; ++i) {
      tick(1);
      for (const uint32_t rank : ranks) report(rank);
    }
  }

  // The same, until the hub has finished.
  void run_out(std::initializer_list<uint32_t> ranks) {
    for (Phase phase = Phase::gather; !tick(0.5);) {
      const bool finished = phase == Phase::finish;
      for (const uint32_t rank : ranks) phase = report(rank, {.finished = finished}).phase;
    }
  }

  template <class T>
  std::vector<T> kept() const {
    std::vector<T> found;
    for (const Record& record : records) {
      if (const T* it = std::get_if<T>(&record)) found.push_back(*it);
    }
    return found;
  }

  void start(const Topology& topology) {
    hub = std::make_unique<CheckHub>(
        CheckHubSettings{.probing = {.topology = topology, .service = {106, 3}}}, 3,
        [this](const Record& record) { records.push_back(record); });
  }

  void SetUp() override { start({}); }

  double now = 0;
  uint64_t sequence = 0;
  std::vector<Record> records;
  std::unique_ptr<CheckHub> hub;
};

Topology star(std::initializer_list<std::string> nics) {
  Topology topology;
  const NodeId leaf = topology.add_node({.kind = Node::Kind::network_switch, .name = "leaf"});
  for (const std::string& nic : nics) {
    topology.add_cable({topology.add_node({.name = nic, .host = nic.substr(0, 2)})}, {leaf});
  }
  return topology;
}

TEST_F(CheckHubTest, HandsOutEachProbeOnceWhenAllHaveJoined) {
  join({0, 1});
  EXPECT_EQ(report(0).phase, Phase::gather);
  EXPECT_THAT(hub->progress(now), HasSubstr("waiting for rank 2"));
  join({2});

  const HubOrders orders = report(0);
  std::set<std::tuple<std::string, uint64_t, uint32_t>> peers;
  for (const auto& [prober, task] : orders.assignments.value()) {
    EXPECT_EQ(task.service, (verbs::ServiceClass{106, 3}));
    peers.insert({task.dst, task.peer.key, task.large_size});
  }
  EXPECT_THAT(peers, ElementsAre(std::tuple("h0/d", UINT64_MAX, 4096),
                                 std::tuple("h1/d", UINT64_MAX - 1, 4096),
                                 std::tuple("h2/d", UINT64_MAX - 2, 1024)));
  EXPECT_FALSE(report(0, {.tasks_version = orders.tasks_version}).assignments);
}

TEST_F(CheckHubTest, NamesARankThatNeverArrivesAndGoesOn) {
  join({0, 2});
  run_out({0, 2});
  EXPECT_EQ(kept<NicRecord>().size(), 2);
  ASSERT_EQ(kept<AbsenceRecord>().size(), 1);
  EXPECT_EQ(kept<AbsenceRecord>()[0].name, "rank 1");
  EXPECT_THAT(error_of([&] { report(1); }), HasSubstr("began without rank 1"));
}

TEST_F(CheckHubTest, NamesARankWithNoPort) {
  report(1, {.introduction = {{.problems = {"the port is down"}}}});
  join({0, 2});
  run_out({0, 2});
  EXPECT_THAT(kept<AbsenceRecord>().at(0).reason, HasSubstr("the port is down"));
}

TEST_F(CheckHubTest, NamesARankThatLeavesEarlyUnlessAllAreInterrupted) {
  join({0, 1, 2});
  report(1, {.finished = true});
  run(3, {0, 2});
  report(2, {.finished = true});
  EXPECT_FALSE(hub->tick(now += 0.2, true));
  EXPECT_EQ(report(0, {.finished = true}).phase, Phase::finish);
  EXPECT_TRUE(tick());
  ASSERT_EQ(kept<AbsenceRecord>().size(), 1);
  EXPECT_EQ(kept<AbsenceRecord>()[0].name, "h1");
}

TEST_F(CheckHubTest, RefusesWhatDoesNotAddUp) {
  join({0});
  EXPECT_THAT(error_of([&] { report(0, {.instance = 5}); }),
              HasSubstr("has joined already, from h0"));
  EXPECT_THAT(error_of([&] { report(1, {.ranks = 4}); }), HasSubstr("expects 3 ranks, not 4"));
  EXPECT_THAT(error_of([] { decode_report("\x01"); }), HasSubstr("same release"));
}

TEST_F(CheckHubTest, ProbesANicOnceThoughSeveralRanksShareIt) {
  report(0);
  const AgentReport twin{.host = "h0", .introduction = {{.nics = {nic(0)}}}};
  report(1, twin);
  join({2});
  EXPECT_EQ(kept<NicRecord>().size(), 2);
  EXPECT_FALSE(report(1, twin).assignments);
}

TEST_F(CheckHubTest, CountsARepeatedReportOnceAndNoneAboutAnothersNic) {
  join({0, 1, 2});
  AgentReport twice = probes({"h1/d"}, 1);
  report(2, twice);
  twice.sequence = ++sequence;
  report(0, twice);
  report(0, twice);
  run_out({0, 1, 2});
  EXPECT_EQ(kept<Observation>().size(), 1);
  EXPECT_THAT(kept<AbsenceRecord>(), IsEmpty());
}

TEST_F(CheckHubTest, AddsPathsThatAreTracedAfterTheProbes) {
  join({0, 1, 2});
  report(0, probes({"h1/d"}, 0));
  tick(1);
  report(0, {.observations = {
                 {.src = "192.0.2.0", .dst = "192.0.2.1", .sport = 50000, .path = Path{{"out"}}}}});
  report(1,
         {.observations = {
              {.src = "192.0.2.1", .dst = "192.0.2.0", .sport = 50001, .path = Path{{"back"}}}}});
  run_out({0, 1, 2});
  EXPECT_EQ(kept<Observation>().at(2).path, Path{{"out"}});
  EXPECT_EQ(kept<Observation>().at(2).return_path, Path{{"back"}});
}

TEST_F(CheckHubTest, KeepsTheCountersOfOneRankOnAHostAndNoneOfASparePort) {
  start(star({"h0/d", "h0/e", "h2/d"}));
  const PortRecord probed{.node = "h0/d", .counts = {{Count::crc_errors, 7}}, .up = true};
  const PortRecord down{.node = "h0/e", .up = false};
  AgentReport sent{.host = "h0",
                   .introduction = {{.counted = {{"h0", "d"}, {"h0", "e"}, {"h0", "spare"}}}},
                   .ports = {probed, down, {.node = "h0/spare", .up = false}}};
  report(1, sent);
  sent.introduction->nics = {nic(0)};
  report(0, sent);
  join({2});
  EXPECT_THAT(kept<PortRecord>(), ElementsAre(down, probed));
}

TEST_F(CheckHubTest, ADeadAgentIsNotLoss) {
  join({0, 1, 2});
  run(3, {0, 2});
  report(0, probes({"h1/d", "h2/d"}, 10));
  run_out({0, 2});
  ASSERT_EQ(kept<Observation>().size(), 1);
  EXPECT_EQ(kept<Observation>()[0].dst, "h2/d");
  EXPECT_EQ(kept<AbsenceRecord>().at(0).name, "h1");
}

TEST_F(CheckHubTest, AStalledAgentIsNotLossThoughItSaysSoLater) {
  join({0, 1, 2});
  report(0, probes({"h1/d"}, 10));
  run(2, {0, 2});
  report(1, {.stalled = true});
  run(2, {0, 1, 2});
  report(0, probes({"h1/d"}, 10));
  run(3, {0, 1, 2});
  report(0, probes({"h1/d"}, 1));
  run_out({0, 1, 2});
  ASSERT_EQ(kept<Observation>().size(), 1);
  EXPECT_EQ(kept<Observation>()[0].lost, 1);
}

TEST_F(CheckHubTest, SendsFollowUpProbesWhileAFindingHasAlternatives) {
  start(star({"h0/d", "h1/d", "h2/d"}));
  std::set<std::string> followed;
  // Each flow to or from h2 loses this many round trips, in no known direction.
  const auto probe = [&](int seconds, float lost) {
    for (int i = 0; i < 3 * seconds; ++i) {
      const uint32_t rank = i % 3;
      AgentReport sent{.introduction = {{.nics = {nic(rank)}}}};
      sent.introduction->nics[0].port_slots = {0, 0};  // so no path is waited for
      for (const auto& [key, task] :
           report(rank, sent).assignments.value_or(std::vector<Assignment>())) {
        const bool crosses = (task.src == "h2/d") != (task.dst == "h2/d");
        sent.tallies.push_back(
            {task.id,
             false,
             {.sent = 200, .lost = crosses ? lost : 0, .knows_direction = !crosses || lost == 0}});
        if (task.extra_rate > 0) followed.insert({task.src, task.dst});
      }
      report(rank, sent);
      if (rank == 2) tick(1);
    }
  };
  probe(4, 0);
  EXPECT_THAT(followed, IsEmpty());
  probe(5, 20);
  EXPECT_THAT(followed, testing::Contains("h2/d"));
}

}  // namespace
}  // namespace graylink::service
