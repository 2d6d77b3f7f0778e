// From a circuit's counters and resends to its load and its verdict.
#include <set>

#include <gmock/gmock.h>

#include "core/monitor.hpp"
#include "service/wan/ledger.hpp"
#include "wan/circuit_poller.hpp"

namespace graylink::wan {
namespace {

using testing::HasSubstr;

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
