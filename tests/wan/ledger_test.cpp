// From what two hosts' kernels saw to what the ledger says.
#include "service/wan/ledger.hpp"

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "core/util/error.hpp"
#include "core/util/random.hpp"
#include "service/http/gzip.hpp"
#include "service/wan/outbox.hpp"
#include "tests/wan/sites.hpp"
#include "wan/flow_aggregator.hpp"
#include "wan/log_follower.hpp"
#include "wan/pending.hpp"

namespace graylink::wan {
namespace {

using Sums = std::map<std::string, double>;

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

TEST_F(LedgerTest, AnNfsRequestThatOutlastsARecordersFirstSlotCountsOnce) {
  const Flow socket{
      .superseded = true, .local = ip("10.1.0.5"), .remote = ip("10.2.0.7"), .port = 2049};
  Flow file = socket;
  file.superseded = false;
  file.kind = Flow::Kind::nfs;
  file.user = "alice";
  add(chicago.close(600, {{socket, {.received = 70}}}, {}, false));
  add(server(600, 70 + 5, "kernel"));  // 5 came before the recorder
  add(chicago.close(660, {{file, {.received = 70}}}, {}));
  EXPECT_EQ(by_user(), (Sums{{"alice", 70}, {"www", 5}}));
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

}  // namespace
}  // namespace graylink::wan
