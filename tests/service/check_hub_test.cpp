#include "service/check/check_hub.hpp"

#include <gmock/gmock.h>

#include "tests/support/expect_error.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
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
    return decode_orders(encode(hub.sync(decode_report(encode(content)), now)));
  }

  static verbs::Endpoint nic(uint32_t rank) {
    return {.device = "d",
            .address = {.ip = "192.0.2." + std::to_string(rank), .key = UINT64_MAX - rank},
            .mtu = rank == 2 ? 1024U : 4096U,
            .lanes = {50000, 50001}};
  }

  static Observation probes(const std::string& dst, uint64_t lost) {
    return {.kind = Observation::Kind::probe,
            .src = "h0/d",
            .dst = dst,
            .sport = 50000,
            .return_sport = 50001,
            .sent = 10,
            .lost = lost};
  }

  void join(std::initializer_list<uint32_t> ranks) {
    for (const uint32_t rank : ranks) report(rank);
    hub.tick(now);
  }

  // Lets time pass while these ranks report, until the hub has finished.
  void run_out(std::initializer_list<uint32_t> ranks) {
    for (Phase phase = Phase::gather; !hub.tick(now += 500ms);) {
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

  Time now{1h};
  uint64_t sequence = 0;
  std::vector<Record> records;
  CheckHub hub{
      {.ranks = 3, .service = {106, 3}}, [this](const Record& r) { records.push_back(r); }, now};
};

TEST_F(CheckHubTest, HandsOutEachProbeOnceWhenAllHaveJoined) {
  join({0, 1});
  EXPECT_EQ(report(0).phase, Phase::gather);
  EXPECT_THAT(hub.progress(now), HasSubstr("waiting for rank 2"));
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
  run_out({0, 1, 2});
  EXPECT_THAT(kept<AbsenceRecord>().at(0).reason, HasSubstr("the port is down"));
}

TEST_F(CheckHubTest, RefusesWhatDoesNotAddUp) {
  join({0});
  EXPECT_THAT(error_of([&] { report(0, {.instance = 5}); }),
              HasSubstr("has joined already, from h0"));
  EXPECT_THAT(error_of([&] { report(1, {.ranks = 4}); }), HasSubstr("expects 3 ranks, not 4"));
  EXPECT_THAT(error_of([] { decode_report("\x01"); }), HasSubstr("same release"));
}

TEST_F(CheckHubTest, ProbesANicOnceThoughSeveralRanksShareIt) {
  report(1, {.host = "h0", .introduction = {{.nics = {nic(0)}}}});
  join({0, 2});
  EXPECT_EQ(kept<NicRecord>().size(), 2);
  EXPECT_FALSE(report(1).assignments);
}

TEST_F(CheckHubTest, CountsARepeatedReportOnceAndNoneAboutAnothersNic) {
  join({0, 1, 2});
  const AgentReport twice{.sequence = ++sequence, .observations = {probes("h1/d", 1)}};
  report(0, twice);
  report(0, twice);
  report(2, {.observations = {probes("h1/d", 1)}});
  run_out({0, 1, 2});
  EXPECT_EQ(kept<Observation>().size(), 1);
  EXPECT_TRUE(kept<AbsenceRecord>().empty());
}

TEST_F(CheckHubTest, AddsPathsThatAreTracedAfterTheProbes) {
  join({0, 1, 2});
  report(0, {.observations = {probes("h1/d", 0)}});
  hub.tick(now += 1s);
  report(0, {.observations = {
                 {.src = "192.0.2.0", .dst = "192.0.2.1", .sport = 50000, .path = Path{{"out"}}}}});
  report(1,
         {.observations = {
              {.src = "192.0.2.1", .dst = "192.0.2.0", .sport = 50001, .path = Path{{"back"}}}}});
  run_out({0, 1, 2});
  EXPECT_EQ(kept<Observation>().at(0).path, Path{{"out"}});
  EXPECT_EQ(kept<Observation>().at(0).return_path, Path{{"back"}});
}

TEST_F(CheckHubTest, KeepsEachPortsCountersOnceAndNoneOfASparePort) {
  join({0, 1, 2});
  const PortRecord counted{.node = "h0/d", .counts = {{Count::crc_errors, 7}}, .up = true};
  report(0, {.ports = {counted, counted, {.node = "h0/spare", .up = false}}});
  EXPECT_THAT(kept<PortRecord>(), ElementsAre(counted));
}

TEST_F(CheckHubTest, ADeadAgentIsNotLoss) {
  join({0, 1, 2});
  hub.tick(now += 2s);
  report(0, {.observations = {probes("h1/d", 10), probes("h2/d", 10)}});
  run_out({0, 2});
  ASSERT_EQ(kept<Observation>().size(), 1);
  EXPECT_EQ(kept<Observation>()[0].dst, "h2/d");
  EXPECT_EQ(kept<AbsenceRecord>().at(0).name, "h1");
}

TEST_F(CheckHubTest, AStalledAgentIsNotLoss) {
  join({0, 1, 2});
  report(0, {.observations = {probes("h1/d", 10)}});
  hub.tick(now += 2s);
  report(1, {.disturbed = true});
  hub.tick(now += 2s);
  report(0, {.observations = {probes("h1/d", 10)}});
  hub.tick(now += 4s);
  report(0, {.observations = {probes("h1/d", 1)}});
  run_out({0, 1, 2});
  ASSERT_EQ(kept<Observation>().size(), 1);
  EXPECT_EQ(kept<Observation>()[0].lost, 1);
}

}  // namespace
}  // namespace graylink::service
