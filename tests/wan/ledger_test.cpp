// From what two hosts' kernels saw to what the ledger says, and the rules beside it.
#include "service/wan/ledger.hpp"

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "core/monitor.hpp"
#include "core/util/error.hpp"
#include "core/util/random.hpp"
#include "service/http/gzip.hpp"
#include "service/wan/outbox.hpp"
#include "wan/budget.hpp"
#include "wan/circuit_poller.hpp"
#include "wan/flow_aggregator.hpp"
#include "wan/log_follower.hpp"
#include "wan/names.hpp"
#include "wan/pending.hpp"
#include "wan/sampling.hpp"

namespace graylink::wan {
namespace {

using testing::HasSubstr;
using Sums = std::map<std::string, double>;

constexpr const char* kSites = R"(
sites: {chicago: [10.1.0.0/16], nyc: [10.2.0.0/16, "fd00:2::/32"], lab: 10.2.9.0/24}
circuits: {east: {between: [chicago, nyc]}}
services: {xfer: {programs: [xferd]}}
)";

Address ip(std::string_view text) {
  return Address::parse(text).value_or(Address());
}

class LedgerTest : public testing::Test {
 protected:
  ~LedgerTest() override { std::filesystem::remove_all(folder); }

  static std::string fresh_folder() {
    std::string path = testing::TempDir() + "wan-XXXXXX";
    return mkdtemp(path.data());
  }

  // One download by alice in Chicago from a program in New York, as each end sees it.
  Batch client(int64_t t, uint64_t bytes, const char* local = "10.1.0.5") {
    const Flow flow{.local = ip(local), .remote = ip("10.2.0.7"), .port = 80, .user = "alice"};
    return chicago.close(t, {{flow, {.received = bytes}}}, {ip("10.1.0.5")});
  }

  Batch server(int64_t t, uint64_t bytes, const char* program = "nginx") {
    const Flow flow{.passive = true,
                    .local = ip("10.2.0.7"),
                    .remote = ip("10.1.0.5"),
                    .port = 80,
                    .user = "www",
                    .program = program};
    return nyc.close(t, {{flow, {.sent = bytes}}}, {ip("10.2.0.7")});
  }

  static Batch logged(int64_t id, double began, double ended, int64_t bytes) {
    Batch batch{id, 0, 60};
    const Labels labels{.user = "bob", .from_site = "nyc", .to_site = "chicago", .via = "xfer"};
    batch.transfers.push_back({slot_of(ended, 60), 7, began, ended, labels, bytes});
    return batch;
  }

  void add(const Batch& batch) { ledger.add(std::array{read_batch(to_json_text(batch))}); }

  Sums by_user(Range range = {}) {
    Sums sums;
    for (const auto& [key, amount] : ledger.totals({range, {"user"}})) {
      sums[key.second[0]] = std::round(amount.bytes);
    }
    return sums;
  }

  std::string folder = fresh_folder();
  Sites sites = parse_sites(kSites, "sites.yaml");
  FlowAggregator chicago{sites, "c1", 1};
  FlowAggregator nyc{sites, "n1", 2};
  Ledger ledger{{.place = folder + "/wan.db"}, sites.layout};
};

TEST_F(LedgerTest, OneEndCountsUntilTheEndThatAskedReportsHoweverLate) {
  const Batch sent = server(600, 1000);
  add(sent);
  add(sent);
  EXPECT_EQ(by_user(), (Sums{{"www", 1000}}));
  add(client(600, 1000));
  EXPECT_EQ(by_user(), (Sums{{"alice", 1000}}));
}

TEST_F(LedgerTest, SumsThatAreKeptEqualThoseOfTheRowsWhateverArrivesLate) {
  Random random(1);
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random.next() % count); };
  Ledger plain({.place = folder + "/plain.db"}, sites.layout);
  for (int64_t id = 1; id <= 150; ++id) {
    // Around the turn of an hour.
    const int64_t t = 60 * (below(4) == 0 ? below(180) : 55 + below(10));
    const auto bytes = static_cast<uint64_t>(1 + below(9000));
    const auto began = static_cast<double>(t);
    const std::array batch{read_batch(
        to_json_text(std::array{client(t, bytes), server(t, bytes), client(t, bytes, "10.1.0.9"),
                                server(t, bytes, "xferd"), logged(id, began, began + 90, 3000)}
                         .at(below(5))))};
    ledger.add(batch);
    plain.add(batch);
    while (below(20) > 0 && ledger.roll_up({0, 0})) {
    }
    const Query query{{60 * below(2) * below(60), 60 * (60 + below(130))},
                      {below(2) == 0 ? "user" : "from_site"}};
    Totals kept = ledger.totals(query);
    for (const auto& [key, amount] : plain.totals(query))
      ASSERT_NEAR(kept[key].bytes, amount.bytes, 0.01) << "after batch " << id;
    ASSERT_EQ(kept.size(), plain.totals(query).size());
  }
}

TEST_F(LedgerTest, BytesThatAreReadASlotLaterOrBehindNatCountOnce) {
  add(chicago.close(540, {}, {}));
  add(server(540, 1000));
  add(client(600, 1000, "172.17.0.2"));
  EXPECT_EQ(by_user(), (Sums{{"alice", 1000}}));
}

TEST_F(LedgerTest, ANatGatewayDoublesNothingAndHidesNoOtherClient) {
  const auto served = [&](int64_t t, const char* peer, uint64_t bytes) {
    const Flow flow{
        .passive = true, .local = ip("10.2.0.7"), .remote = ip(peer), .port = 80, .user = "www"};
    add(nyc.close(t, {{flow, {.sent = bytes}}}, {ip("10.2.0.7")}));
  };
  served(600, "10.1.0.1", 1000);  // the gateway, and the client reads some of it a slot later
  add(client(600, 700));
  add(client(660, 300));
  EXPECT_EQ(by_user(), (Sums{{"alice", 1000}}));
  EXPECT_EQ(by_user({600, 660}), (Sums{{"alice", 700}}));
  served(600, "10.1.0.99", 50);  // a host with no recorder
  EXPECT_EQ(by_user(), (Sums{{"alice", 1000}, {"www", 50}}));
}

TEST_F(LedgerTest, TheFarEndCountsWhatARecorderMissedOfItsFirstAndLastSlots) {
  // It knows the server by a load balancer's address and port.
  const Flow flow{.local = ip("10.1.0.5"), .remote = ip("10.2.0.1"), .port = 443, .user = "alice"};
  for (const auto& [t, bytes] : {std::pair{600, 250U}, {660, 1000U}, {720, 100U}}) {
    add(chicago.close(t, {{flow, {.received = bytes}}}, {ip("10.1.0.5")}, t == 660));
    add(server(t, 1000));
  }
  EXPECT_EQ(by_user(), (Sums{{"alice", 1350}, {"www", 1650}}));
}

class OutboxTest : public LedgerTest {
 protected:
  // Fills an outbox with a batch a minute, and then empties it. Returns the bytes that went in.
  int64_t pass_through(int slots, size_t claims) {
    Random random(1);
    int64_t bytes = 0;
    for (int64_t t = 0; t < 60L * slots; t += 60) {
      Batch batch{t + 1, t, 60};
      for (int i = 0; i < 40; ++i) {
        const Labels labels{.user = i % 2 == 0 ? "alice" : "bob",
                            .from_site = "nyc",
                            .to_site = "chicago",
                            .via = "nfs",
                            .file = std::to_string(random.next())};
        bytes +=
            batch.usage.emplace_back(Usage{.t = t, .labels = labels, .bytes = 1000 + i % 2}).bytes;
      }
      while (batch.claims.size() < claims)
        batch.claims.push_back({t, id_of(std::to_string(random.next()))});
      outbox.add(batch);
      // The ledger takes the first, and its answer is lost.
      if (t == 0)
        outbox.send_oldest(
            [&](const std::string& body) { return deliver(body), Outbox::Outcome::deferred; });
    }
    while (outbox.send_oldest(
        [&](const std::string& body) { return deliver(body), Outbox::Outcome::taken; })) {
    }
    return bytes;
  }

  void deliver(const std::string& body) {
    add(read_batch(service::gunzip(body, SIZE_MAX).value_or("")));
  }

  Outbox outbox{"", 65'536};
};

TEST_F(OutboxTest, AFullSpoolFoldsAndLosesNoByteAndNoOwner) {
  pass_through(300, 1);
  EXPECT_EQ(by_user(), (Sums{{"alice", 300 * 20 * 1000}, {"bob", 300 * 20 * 1001}}));
  EXPECT_GT(outbox.counts().folded_batches, 200);
  EXPECT_EQ(outbox.counts().dropped_batches, 0);
}

TEST_F(OutboxTest, WhatCannotBeFoldedIsDroppedAndCounted) {
  const int64_t bytes = pass_through(40, 400);
  auto all = static_cast<double>(outbox.counts().dropped_bytes);
  EXPECT_GT(all, 0);
  for (const auto& [user, kept] : by_user({60})) all += kept;
  EXPECT_EQ(all, bytes);
}

TEST_F(LedgerTest, SenderReceiverAndLogAreOneTransferSpreadOverItsTime) {
  for (const auto& [t, bytes] : {std::pair{600, 900U}, {660, 100U}}) {
    add(client(t, bytes));
    add(server(t, bytes, "xferd"));
  }
  EXPECT_EQ(by_user(), (Sums{{"owner pending", 1000}}));
  add(logged(1, 630, 690, 990));
  add(logged(2, 630, 690, 990));  // the line is read again after a restart
  EXPECT_EQ(by_user(), (Sums{{"bob", 990}, {"owner pending", 10}}));
  EXPECT_EQ(by_user({600, 660}), (Sums{{"bob", 495}}));
  EXPECT_EQ(by_user({660, 720}), (Sums{{"bob", 495}, {"owner pending", 10}}));
}

TEST_F(LedgerTest, ALogDoesNotExplainTheBytesOfAnotherTime) {
  add(server(600, 1000, "xferd"));
  add(logged(1, 900, 900, 400));
  EXPECT_EQ(by_user(), (Sums{{"bob", 400}, {"owner pending", 1000}}));
}

TEST_F(LedgerTest, TheKernelsNfsSocketGivesWayAndAUsersDoesNot) {
  const Flow user_space{
      .local = ip("10.1.0.5"), .remote = ip("10.2.0.7"), .port = 2049, .user = "eve"};
  Flow socket = user_space;
  socket.user = "root";
  socket.superseded = true;
  Flow file = user_space;
  file.kind = Flow::Kind::nfs;
  file.user = "alice";
  add(chicago.close(
      600, {{user_space, {.received = 5}}, {socket, {.received = 70}}, {file, {.received = 70}}},
      {}));
  add(server(600, 75, "kernel"));
  EXPECT_EQ(by_user(), (Sums{{"alice", 70}, {"eve", 5}}));
}

TEST_F(LedgerTest, PruningDropsOnlyThePast) {
  add(server(600, 1));
  add(server(660, 2));
  ledger.prune(660);
  EXPECT_EQ(by_user(), (Sums{{"www", 2}}));
}

TEST_F(LedgerTest, ALogIsFollowedThroughRenamingAndTruncation) {
  const Service service{
      .name = "xfer", .log = folder + "/log", .fixed = {{"from", "NYC"}, {"to", "10.1.0.5:22"}}};
  LogFollower follower(sites, service);
  const auto after = [&](const std::string& path, const char* text, std::ios::openmode mode) {
    std::ofstream(path, mode) << text;
    std::vector<Transfer> transfers;
    follower.read(transfers, 100);
    std::string seen;
    for (const Transfer& it : transfers) seen += it.labels.user + std::to_string(it.bytes);
    return seen;
  };
  EXPECT_EQ(after(service.log, "user,end,bytes\na,60,1\nb,60,2", std::ios::app), "a1");
  std::filesystem::rename(service.log, folder + "/log.1");
  EXPECT_EQ(after(service.log, "c,60,3\n", std::ios::app), "c3");
  EXPECT_EQ(after(folder + "/log.1", "2\n", std::ios::app), "b22");
  EXPECT_EQ(after(service.log, "d,60,4\nnonsense\ne,60,5\n", std::ios::trunc), "d4e5");
  EXPECT_EQ(after(service.log, "\"f\"\"\ng\",60,6\nh\",60,7\n", std::ios::app), "f\"\ng6h\"7");
}

TEST(Sampling, SubsetsAreUnbiasedAndTheErrorBarsHold) {
  std::vector<Usage> all(500);
  double truth = 0;
  for (int64_t i = 0; Usage & row : all) {
    row = {.port = i % 3, .bytes = 1'000'000 / ++i};
    truth += row.port == 1 ? static_cast<double>(row.bytes) : 0;
  }
  constexpr int kTrials = 400;
  Random random(1);
  double mean = 0;
  int covered = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<Usage> rows = all;
    sample(rows, 100, random);
    ASSERT_EQ(rows.size(), 100);
    Amount sum;
    for (const Usage& row : rows) {
      if (row.port == 1)
        sum = {sum.bytes + static_cast<double>(row.bytes), sum.variance + row.variance};
    }
    mean += sum.bytes / kTrials;
    covered += std::abs(sum.bytes - truth) <= 1.96 * std::sqrt(sum.variance) ? 1 : 0;
  }
  EXPECT_NEAR(mean / truth, 1, 0.01);
  EXPECT_NEAR(covered, 0.95 * kTrials, 0.04 * kTrials);
}

RC_GTEST_PROP(Pending, TransfersAtAnyPaceExplainAllOfTheirSockets,
              (const std::vector<std::pair<uint8_t, std::vector<uint16_t>>>& paces)) {
  std::vector<Usage> pending;
  std::vector<Transfer> transfers;
  for (const auto& [first, slots] : paces) {
    int64_t t = int64_t{first} * 60;
    Transfer& transfer = transfers.emplace_back(Transfer{.began = static_cast<double>(t)});
    for (const uint16_t bytes : slots) {
      pending.push_back({.t = std::exchange(t, t + 60), .bytes = bytes});
      transfer.bytes += bytes;
    }
    transfer.ended = std::max(transfer.began, static_cast<double>(t - 1));
  }
  explain(pending, transfers, 60);
  RC_ASSERT(std::ranges::all_of(pending, [](const Usage& it) { return it.bytes == 0; }));
}

RC_GTEST_PROP(Parsers, RefuseOrReadAnyText, (const std::string& text)) {
  const Sites sites = parse_sites(kSites, "sites.yaml");
  LogLines lines(sites, sites.services[0]);
  lines.read("from,to,end,bytes,user", 0);
  try {
    const auto transfer = lines.read("nyc,chicago,60,5," + text, 0);
    RC_ASSERT(transfer && transfer->bytes == 5);
    parse_sites(kSites + text, "sites.yaml");
  } catch (const Error& error) {
    RC_ASSERT(std::string_view(error.what()).find(';') != std::string_view::npos);
  }
}

TEST(Sites, TheLongestPrefixWins) {
  const Sites sites = parse_sites(kSites, "sites.yaml");
  EXPECT_EQ(sites.site_of(ip("10.2.9.1")), "lab");
  EXPECT_EQ(sites.site_of(ip("::ffff:10.2.8.1")), "nyc");
  EXPECT_EQ(sites.site_called("[fd00:2::1]:443"), "nyc");
  EXPECT_EQ(sites.site_of(ip("10.3.0.1")), "");
}

TEST(Names, AFileIsInTheMountOfItsOwnFolder) {
  const char* table =
      "30 1 0:51 / /home rw - nfs4 filer:/home rw\n"
      "31 1 0:51 / /mnt/my\\040data rw - nfs4 filer:/data rw\n";
  EXPECT_EQ(mount_point_in(table, 51, "filer:/data/a"), "/mnt/my data");
  EXPECT_EQ(mount_point_in(table, 52, "filer:/data/a"), "");
}

TEST(Names, ASitesOwnRulesNameTheWorkflowFirstAndInTheirOrder) {
  const std::string own = R"(
workflows: {variables: [PIPELINE, STAGE], cgroups: ["pipelines.slice/run-*.scope"]})";
  const JobRules rules = parse_sites(kSites + own, "sites.yaml").jobs;

  // The notes that the kernel sends of a process. Its cgroup comes from the leaf upwards.
  const auto workflow_of = [&](std::string environment, std::string cgroup) {
    Names names(rules);
    for (auto [kind, text] : {std::pair{kWanEnvironmentNote, std::move(environment)},
                              {kWanProcessNote, "cp " + std::move(cgroup)}}) {
      std::ranges::replace(text, ' ', '\0');
      const WanNote note{.id = 7, .kind = kind};
      names.learn(std::string(reinterpret_cast<const char*>(&note), offsetof(WanNote, text)) +
                  text);
    }
    return names.flow_of({.process = 7}).workflow;
  };
  const char* ruled = "run-nightly.scope pipelines.slice";
  EXPECT_EQ(workflow_of("GRAYLINK_WORKFLOW=own STAGE=align PIPELINE=genomes", ruled), "genomes");
  EXPECT_EQ(workflow_of("PIPELINE= MY_PIPELINE=no STAGE=align", ruled), "align");
  EXPECT_EQ(workflow_of("GRAYLINK_WORKFLOW=own", ruled), "nightly");
  EXPECT_EQ(workflow_of("GRAYLINK_WORKFLOW=own", "run-nightly.scope user.slice"), "own");
}

TEST(CircuitPoller, AMissedPollIsSpreadAndAResetIsDiscarded) {
  const PortReading before{600, 1000, 5000, 1e6, 90'000};
  const PortReading good{720, 1600, 5200, 1e6, 102'000};
  const auto rows = [](PortReading from, PortReading to) {
    return octets_between({"east", "chicago", "nyc"}, {&from, 1}, {&to, 1}, 60);
  };
  ASSERT_EQ(rows(before, good).size(), 4);
  EXPECT_EQ(rows(before, good)[2].octets, 100);
  EXPECT_EQ(rows(before, good)[3].octets, 300);
  EXPECT_EQ(rows(before, good)[3].from_site, "nyc");
  EXPECT_TRUE(rows(before, {720, 900, 5200, 1e6, 102'000}).empty());
  EXPECT_TRUE(rows(before, {720, 1600, 5200, 1e6, 3000}).empty());
  EXPECT_TRUE(rows(before, {720, 1600, 5200, 1e6, 102'000, 95'000}).empty());
  EXPECT_TRUE(rows(before, {720, 1'000'000'000, 5200, 1e6, 102'000}).empty());
  EXPECT_EQ(rows({600, 0, 0, 1e6, UINT32_MAX - 9000}, {720, 9, 9, 1e6, 3000}).size(), 4);
}

// The busiest and the idlest slot of a circuit that is 98% full, once the readings have begun.
std::pair<double, double> utilisations(int refresh_s, int64_t slot_s, int phase_s) {
  const Circuit circuit{"east", "chicago", "nyc"};
  CircuitCounter counter(circuit, slot_s);
  std::map<int64_t, Load> slots;
  for (int64_t t = 6000; t < 6600; t += slot_s) {
    const auto refreshed = static_cast<uint64_t>((t + phase_s) / refresh_s * refresh_s);
    for (const Octets& row : counter.add({{static_cast<double>(t), 0, refreshed * 980, 8000,
                                           static_cast<uint64_t>(100 * t)}})) {
      if (row.from_site != "chicago") continue;
      slots[row.t] = {slots[row.t].seconds + row.seconds, slots[row.t].octets + row.octets, 8000};
    }
  }
  std::set<double> all;
  for (const auto& [t, load] : slots) all.insert(load.utilisation().value_or(0));
  return all.empty() ? std::pair(0.0, 0.0) : std::pair(*all.begin(), *all.rbegin());
}

TEST(CircuitPoller, ASwitchThatRefreshesRarelyShowsASteadyLoad) {
  for (const int refresh_s : {1, 15, 60}) {
    for (int phase_s = 0; phase_s < refresh_s; ++phase_s) {
      const auto [least, most] = utilisations(refresh_s, 4, phase_s);
      EXPECT_GT(least, 0.9) << refresh_s << ' ' << phase_s;
      EXPECT_LT(most, 1.25) << refresh_s << ' ' << phase_s;
    }
  }
}

TEST(CircuitPoller, AnIdleCircuitReadsAsIdleOnceARefreshIsOverdue) {
  const Circuit circuit{"east", "chicago", "nyc"};
  CircuitCounter counter(circuit, 60);
  double seconds = 0;
  for (uint64_t t = 600; t <= 1200; t += 60) {
    for (const Octets& row : counter.add({{static_cast<double>(t), 5, 5, 8000, 100 * t}})) {
      EXPECT_EQ(row.octets, 0);
      seconds += row.seconds / 2;
    }
  }
  EXPECT_EQ(seconds, 600 - kLongestRefreshS);
}

TEST(CircuitPoller, ABurstOnASwitchThatIsPromptIsNotSpreadOverTheIdleTimeBeforeIt) {
  const Circuit circuit{"east", "chicago", "nyc"};
  CircuitCounter counter(circuit, 2);
  std::vector<Octets> rows;
  for (uint64_t t = 600; t <= 640; t += 2) {
    const uint64_t out = t == 640 ? 2000 : std::min<uint64_t>(t, 606);
    rows = counter.add({{static_cast<double>(t), 0, out, 8000, 100 * t}});
  }
  ASSERT_FALSE(rows.empty());
  EXPECT_GE(rows.front().t, 634);
}

class BudgetTest : public testing::Test {
 protected:
  std::string step(int64_t now, std::optional<double> utilisation, double coverage = 1) {
    const LinkState state{{"east", "nyc", "chicago"},
                          utilisation,
                          coverage,
                          {{"ops", "backup-eu", 0.4}, {"bob", "", 0.3}, {"alice", "align", 0.25}}};
    std::optional<Action> action = budget.decide(now, state);
    if (!action) return "";
    if (action->outcome.empty()) action->outcome = outcome;
    budget.note(*action);
    return action->action + " " + action->workflow + " " + action->outcome;
  }

  Budget budget{{.acts = true, .exempt_workflows = {"backup-*"}}};
  std::string outcome{kDone};
};

TEST_F(BudgetTest, ThrottlesPastExemptionsHoldsReleasesAndCoolsDown) {
  EXPECT_EQ(step(0, 0.85), "");
  EXPECT_EQ(step(60, 0.97), "throttle align done");
  EXPECT_EQ(step(120, 0.5), "");
  EXPECT_EQ(step(700, 0.85), "");
  outcome = "failed: no";
  EXPECT_EQ(step(760, 0.5, 0), "release align failed: no");
  outcome = kDone;
  EXPECT_EQ(step(820, 0.5, 0), "release align done");
  EXPECT_EQ(step(2600, 1), "");
  EXPECT_EQ(step(2620, 1), "throttle align done");
  EXPECT_EQ(step(9000, std::nullopt), "");
  EXPECT_EQ(step(9820, std::nullopt), "release align done");
}

TEST_F(BudgetTest, NeverThrottlesWhileCoverageIsPoorAndIsADryRunByDefault) {
  EXPECT_EQ(step(0, 1, 0.7), "refrain  done");
  EXPECT_EQ(step(60, 1, 1.4), "");
  budget = Budget({});
  EXPECT_EQ(step(120, 1), "throttle backup-eu dry run");
  EXPECT_EQ(step(900, 0.1), "release backup-eu dry run");
}

Verdict judged(std::optional<double> utilisation, const std::vector<CircuitRecord::Path>& paths,
               double now = 0) {
  Monitor monitor{Topology()};
  monitor.add(boxed(CircuitRecord{.from = "nyc",
                                  .to = "chicago",
                                  .utilisation = utilisation,
                                  .paths = paths,
                                  .fillers = {{.user = "alice", .share = 0.9}}}),
              0);
  return monitor.update(now).verdict;
}

TEST(Circuits, TheSameResendsAreAFullCircuitOrALossyOne) {
  const std::vector<CircuitRecord::Path> paths{{"a", "x", 5000, 100, 20'500, 20'000},
                                               {"b", "y", 5000, 90, 20'400, 20'000}};
  const Finding full = judged(0.98, paths).findings.at(0);
  EXPECT_EQ(full.cause, Cause::congestion);
  EXPECT_THAT(full.evidence.back(), HasSubstr("90% of it is alice"));
  EXPECT_EQ(judged(0.2, paths).findings.at(0).cause, Cause::silent_drop);
  EXPECT_TRUE(judged(0.2, paths, 1000).findings.empty());
  EXPECT_EQ(judged(std::nullopt, paths).status, Status::unknown);
}

TEST(Circuits, OneBadHostOrAnotherCircuitIsNoReasonToBlameThisOne) {
  const CircuitRecord::Path bad{"a", "x", 5000, 100, 20'500, 20'000};
  EXPECT_EQ(judged(0.2, {bad, {"b", "x", 5000, 90}}).status, Status::unknown);
  EXPECT_EQ(judged(0.2, {bad, {"b", "y", 5000, 90, 0, 0, true}}).status, Status::unknown);
  EXPECT_EQ(judged(0.2, {bad, {"b", "y", 5000, 0}, {"c", "z", 5000, 1}}).status, Status::healthy);
}

}  // namespace
}  // namespace graylink::wan
