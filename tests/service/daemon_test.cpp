// The parts of the agent and the hub that can be told the time.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "core/records/driver_record.hpp"
#include "core/records/record_json.hpp"
#include "service/agent/backlog.hpp"
#include "service/agent/probers.hpp"
#include "service/hub/coordinator.hpp"
#include "service/hub/finding_log.hpp"
#include "service/hub/link_log.hpp"
#include "service/store/spool.hpp"
#include "tests/support/expect_error.hpp"
#include "tests/support/fake_verbs.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

verbs::Endpoint nic(uint32_t host, uint64_t key) {
  return {.device = "d",
          .address = {.ip = "192.0.2." + std::to_string(host), .key = key},
          .mtu = 4096,
          .port_slots = {50000, 50001, 50002, 50003}};
}

TEST(Protocol, KeepsATallyAndRefusesOrSurvivesAnyDamage) {
  const Tally tally{.sent = 9,
                    .lost = 2,
                    .lost_return = 1,
                    .timed = 7,
                    .low_us = -0.5F,
                    .prober_us = 3,
                    .train_us = {0.25F, 0.5F},
                    .trains = 2,
                    .knows_direction = false,
                    .software_clock = true};
  const std::string bytes =
      encode(AgentReport{.host = "h",
                         .introduction = {{.nics = {nic(1, 1)}}},
                         .tallies = {{7, true, tally}},
                         .observations = {{.src = "a", .dst = "b", .path = Path{{"s"}}}},
                         .ports = {{.node = "h/d", .counts = {{Count::crc_errors, 1}}}}});
  const std::string later_field = "\xfa\x7f\x03new";
  const AgentReport read = decode_report(bytes + later_field);
  EXPECT_EQ(encode(read), bytes);
  const Tally& got = read.tallies.at(0).tally;
  EXPECT_EQ(std::tuple(got.sent, got.lost_return, got.low_us, got.prober_us, got.knows_direction),
            std::tuple(9, 1, -0.5, 3, false));
  EXPECT_EQ(std::pair(got.train_us, got.trains), std::pair(tally.train_us, tally.trains));
  EXPECT_THROW(decode_report(bytes.substr(0, bytes.size() - 1)), Error);
  EXPECT_TRUE(rc::check([&](const std::vector<std::pair<size_t, char>>& edits) {
    std::string damaged = bytes;
    for (size_t i = 0; i < std::min<size_t>(edits.size(), 3); ++i) {
      damaged[edits[i].first % damaged.size()] = edits[i].second;
    }
    try {
      const std::string again = encode(decode_report(damaged));
      RC_ASSERT(encode(decode_report(again)) == again);
    } catch (const Error& error) {
      RC_ASSERT(std::string(error.what()).size() > 20U);
    }
  }));
}

// Agents with one NIC each on one switch. A probe to one that is not answering is reported lost.
class FleetTest : public testing::Test {
 protected:
  struct Host {
    AgentReport report;
    std::vector<Assignment> tasks;
    bool reports = true;
    bool answers = true;
    double silent_since = 0;
  };

  static constexpr uint32_t kHosts = 4;

  static Topology star() {
    Topology topology;
    const NodeId leaf = topology.add_node({.kind = Node::Kind::network_switch, .name = "leaf"});
    for (uint32_t i = 0; i < kHosts; ++i) {
      const std::string host = "h" + std::to_string(i);
      topology.add_cable({topology.add_node({.name = host + "/d", .host = host})}, {leaf});
    }
    return topology;
  }

  void start(uint32_t i) {
    hosts.resize(std::max<size_t>(hosts.size(), i + 1));
    hosts[i] = {{.host = "h" + std::to_string(i), .instance = ++keys, .interval_s = 1}};
    hosts[i].report.introduction = {.nics = {nic(i, keys)}};
    hosts[i].report.introduction->nics[0].port_slots = {0, 0, 0, 0};  // so no path is waited for
  }

  void report(Host& host) {
    ++host.report.sequence;
    host.report.tallies.clear();
    for (const auto& [key, task] : host.tasks) {
      const Host& peer = hosts.at(task.dst.at(1) - '0');
      const bool heard = (&peer == &host || (peer.answers && host.answers)) &&
                         peer.report.instance == task.peer.key;
      if (!heard && now - peer.silent_since < 2.5) continue;  // the prober is still waiting
      host.report.tallies.push_back({task.id, false, {.sent = 50, .lost = heard ? 0.0F : 50.0F}});
    }
    const HubOrders orders =
        decode_orders(encode(fleet.sync(decode_report(encode(host.report)), now)));
    if (!orders.assignments) return;
    host.tasks = *orders.assignments;
    host.report.tasks_version = orders.tasks_version;
  }

  // Returns every suspect that was named meanwhile.
  std::set<std::string> run(int seconds) {
    std::set<std::string> named;
    for (int i = 0; i < seconds; ++i) {
      for (Host& host : hosts) {
        if (host.reports) report(host);
      }
      verdict = std::make_shared<const Verdict>(coordinator.update(now += 1).verdict);
      for (const Finding& finding : verdict->findings) named.insert(finding.suspect.label());
      coordinator.plan(verdict, now);
      coordinator.wait_for_planning();
    }
    return named;
  }

  void SetUp() override {
    for (uint32_t i = 0; i < kHosts; ++i) {
      start(i);
      EXPECT_THAT(run(3), IsEmpty());
    }
    EXPECT_THAT(run(8), IsEmpty());
    ASSERT_EQ(verdict->status, Status::healthy);
    ASSERT_THAT(verdict->unobserved, IsEmpty());
  }

  double now = 100;
  uint64_t keys = 0;
  std::vector<Host> hosts;
  CoordinatorSettings settings{star()};
  Fleet fleet{settings, {}, now};
  Coordinator coordinator{settings, fleet};
  std::shared_ptr<const Verdict> verdict;
};

TEST_F(FleetTest, ANicThatStopsAnsweringWhileItsAgentRunsIsBlamed) {
  hosts[2].answers = false;
  EXPECT_THAT(run(8), testing::Contains(HasSubstr("h2/d")));
}

TEST_F(FleetTest, ASilentAgentIsAFindingAboutItsHostAlone) {
  hosts[2].reports = hosts[2].answers = false;
  hosts[2].silent_since = now - 1;
  EXPECT_THAT(run(15), ElementsAre("host h2"));
  start(2);
  run(12);
  EXPECT_THAT(verdict->findings, IsEmpty());
}

TEST_F(FleetTest, ARestartedAgentIsNotLoss) {
  start(2);
  EXPECT_THAT(run(8), IsEmpty());
  EXPECT_THAT(hosts[2].tasks, testing::Not(IsEmpty()));
}

TEST_F(FleetTest, AnAgentThatSaysItCouldNotAnswerIsNotLoss) {
  hosts[2].answers = false;
  hosts[2].report.stalled = true;
  EXPECT_THAT(run(6), IsEmpty());
}

TEST_F(FleetTest, TheHubsOwnStallSilencesNoAgent) {
  coordinator.feed(now += 60);
  EXPECT_THAT(fleet.absent(now), IsEmpty());
  EXPECT_THAT(run(3), IsEmpty());
}

TEST(FindingLog, KeepsAFindingsUnixTimesAndSaysWhenOnlyARestartKeepsItOpen) {
  const Finding link{.id = 7, .suspect = {.from = "a", .to = "b"}, .began = 4};
  const auto update = [&] { return Monitor::Update{.verdict = {.findings = {link}}}; };
  FindingLog first({});
  Monitor::Update seen = update();
  EXPECT_EQ(first.update(seen, {5, 1005}).opened.size(), 1);
  EXPECT_EQ(first.state().last_id, 7);

  FindingLog second(first.state());
  for (const double uptime : {7, 8}) {
    seen = update();
    seen.unconfirmed = {7};
    EXPECT_THAT(second.update(seen, {uptime, 99}).opened, IsEmpty());  // the clock has stepped back
    EXPECT_EQ(seen.verdict.findings.at(0).began, 1004);
    EXPECT_THAT(seen.verdict.findings.at(0).evidence,
                testing::ElementsAre(HasSubstr("yet to confirm")));
  }
  seen = {.closed = {link}};
  EXPECT_EQ(second.update(seen, {30, 120}).closed.at(0).finding.ended, 120);
  EXPECT_THAT(second.state().open, IsEmpty());
}

TEST(LinkLog, LosesNoPacketAndBoundsItsRows) {
  auto fabric = std::make_shared<Topology>();
  for (int i = 0; i < 2600; ++i) {
    const NodeId a = fabric->add_node({.name = "a" + std::to_string(i)});
    fabric->add_cable({a}, {fabric->add_node({.name = "b" + std::to_string(i)})});
  }
  const Verdict verdict{.fabric = fabric,
                        .periods = {{.links = std::vector(5200, LinkReading{.packets = 1})}}};
  LinkLog log;
  double packets = 0;
  size_t rows = 0;
  for (int second = 1; second <= 31; ++second) {
    for (const LinkRow& row : log.add(verdict, second, second == 31)) {
      packets += row.reading.packets;
      rows += second < 31 ? 1 : 0;
    }
  }
  EXPECT_EQ(packets, 31 * 5200);
  EXPECT_LE(rows, 30 * LinkLog::kRowsPerSecond);
}

TEST(Backlog, KeepsTheTracersEventsOnAHostThatProbesNothing) {
  Backlog backlog;
  const Record event = std::make_shared<const DriverRecord>(DriverRecord{.verb = "modify_qp"});
  backlog.add(std::array{event, Record(AbsenceRecord{"gpu1", "not an event"})});
  EXPECT_EQ(backlog.lines(Probers({}, false)), to_line(event));
}

TEST(Spool, DropsTheOldestToStayWithinItsSize) {
  Spool spool("", 100'000);
  for (int i = 0; i < 30; ++i)
    spool.push({.key = std::to_string(i), .body = std::string(9000, 'x')});
  EXPECT_THAT(spool.bytes(), testing::AllOf(testing::Gt(40'000), testing::Lt(100'000)));
  int next = static_cast<int>(spool.dropped());
  while (const auto entry = spool.oldest()) {
    EXPECT_EQ(entry->key, std::to_string(next++));
    spool.remove(entry->id);
  }
  EXPECT_EQ(next, 30);
}

TEST(Spool, ABatchThatCannotBeStoredCostsNoOther) {
  Spool spool("", 100'000);
  spool.push({.key = "kept", .body = "x"});
  spool.push({.key = "huge", .body = std::string(99'000, 'x')});
  EXPECT_EQ(spool.dropped(), 1);
  EXPECT_EQ(spool.oldest().value_or(Spool::Entry()).key, "kept");
}

TEST(Probers, FollowAChangeOfAddressAndLetGoOfEverything) {
  const fake::Hardware hardware(
      {fake::connectx("a", "192.0.2.1"), fake::connectx("b", "192.0.2.2")},
      [](const fake::Packet&) { return 1us; });
  Probers probers({.devices = {"a", "b", "missing"}}, true);
  const Time now = Clock::now();
  EXPECT_THAT(probers.refresh(now), IsEmpty());
  EXPECT_THAT(probers.problems(), ElementsAre(HasSubstr("missing")));
  const uint64_t key = probers.all().at(1)->endpoint().address.key;

  fake::Hardware::readdress(fake::connectx("a", "192.0.2.9"));
  EXPECT_THAT(probers.refresh(now + 1s), ElementsAre("a"));
  probers.refresh(now + 2s);
  ASSERT_EQ(probers.all().size(), 2);
  EXPECT_EQ(probers.all()[0]->endpoint().address.key, key);
  EXPECT_EQ(probers.all()[1]->endpoint().address.ip, "192.0.2.9");
  probers.close();
  EXPECT_EQ(fake::Hardware::live_objects(), 0);
}

}  // namespace
}  // namespace graylink::service
