#include <algorithm>
#include <set>
#include <sstream>

#include <gtest/gtest.h>

#include "core/util/error.hpp"
#include "core/util/random.hpp"
#include "counters/dumped_ports.hpp"
#include "counters/meanings.hpp"
#include "counters/module.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

using enum Count;
using Counts = std::map<Count, uint64_t>;
using Values = std::map<std::string, std::optional<uint64_t>>;

constexpr uint64_t kTop = UINT32_MAX;

Reading reading(Source source, const Values& values, int second) {
  Reading result{.source = source, .at = Clock::time_point(std::chrono::seconds(second))};
  std::vector<std::string> names;
  for (const auto& [name, value] : values) {
    names.push_back(name);
    result.values.push_back(value);
  }
  result.layout = Layout::of(source, names);
  return result;
}

Counts counted(Source source, const Values& before, const Values& after) {
  return increments({.readings = {reading(source, before, 0)}},
                    {.readings = {reading(source, after, 1)}}, 1)
      .counts;
}

TEST(Increments, DataCountersAreInWordsAndRxBytesIsNot) {
  EXPECT_EQ(counted(Source::counters, {{"port_rcv_data", 7}}, {{"port_rcv_data", 1007}}),
            (Counts{{rx_bytes, 4000}}));
  const auto port = [](uint64_t bytes, int second) {
    return PortTotals{.readings = {reading(Source::counters, {{"port_rcv_data", {}}}, second),
                                   reading(Source::hw_counters, {{"rx_bytes", bytes}}, second)}};
  };
  EXPECT_EQ(increments(port(7, 0), port(1007, 1), 1).counts, (Counts{{rx_bytes, 1000}}));
}

TEST(Increments, ASaturatedCounterIsUnknownAndNotZero) {
  const Source ib = Source::counters;
  EXPECT_EQ(counted(ib, {{"link_downed", 255}}, {{"link_downed", 255}}), Counts());
  EXPECT_EQ(counted(ib, {{"link_downed", 250}}, {{"link_downed", 255}}), (Counts{{link_downs, 5}}));
  EXPECT_EQ(counted(ib, {{"symbol_error", 255}}, {{"symbol_error", 255}}),
            (Counts{{symbol_errors, 0}}));
  EXPECT_EQ(counted(ib, {{"port_rcv_data", 9}}, {{"port_rcv_data", kTop}}), Counts());
  EXPECT_EQ(counted(ib, {{"port_xmit_wait", kTop}}, {{"port_xmit_wait", 3}}), Counts());
}

TEST(Increments, AFallIsAWrapOnlyWhenThatIsPlausible) {
  const Source hw = Source::hw_counters;
  EXPECT_EQ(counted(hw, {{"packet_seq_err", kTop - 1}}, {{"packet_seq_err", 3}}),
            (Counts{{naks_received, 5}}));
  EXPECT_EQ(counted(hw, {{"packet_seq_err", 4'000'000'000}}, {{"packet_seq_err", 3}}), Counts());
  EXPECT_EQ(counted(hw, {{"packet_seq_err", 2 * kTop}}, {{"packet_seq_err", 3}}), Counts());
  // Its neighbour shows that both were cleared.
  EXPECT_EQ(counted(hw, {{"packet_seq_err", kTop - 1}, {"duplicate_request", 9}},
                    {{"packet_seq_err", 3}, {"duplicate_request", 0}}),
            Counts());
}

TEST(Increments, CountersAreMatchedByNameWhenTheListChanges) {
  EXPECT_EQ(counted(Source::hw_counters, {{"packet_seq_err", 1}},
                    {{"duplicate_request", 70}, {"packet_seq_err", 3}}),
            (Counts{{naks_received, 2}}));
}

TEST(Increments, ALateSourceIsCountedOnceAndItsTimesAreScaled) {
  const auto port = [](int late_second, int second) {
    return PortTotals{
        .readings = {reading(Source::ethtool,
                             {{"link_down_events_phy", late_second / 10},
                              {"rx_prio3_pause_duration", 100'000 * late_second}},
                             late_second),
                     reading(Source::netdev, {{"carrier_down_count", second > 0}}, second)}};
  };
  EXPECT_EQ(increments(port(0, 0), port(0, 1), 1).counts, Counts());
  EXPECT_EQ(increments(port(0, 9), port(10, 10), 1).counts,
            (Counts{{link_downs, 1}, {pause_received_us, 100'000}}));
}

TEST(Meanings, FlushesAndRetriesAfterNaksAreNotCountedAgain) {
  const auto meanings = [](const Values& values) {
    return PortTotals{.readings = {reading(Source::hw_counters, values, 0)}}.meanings();
  };
  EXPECT_EQ(meanings({{"resp_cqe_error", 30}, {"resp_cqe_flush_error", 28}}),
            (Counts{{failed_completions, 2}}));
  EXPECT_EQ(meanings({{"completer_retry_err", 9}, {"rcvd_seq_err", 7}}),
            (Counts{{timeouts, 2}, {naks_received, 7}}));
  EXPECT_EQ(meanings({{"Nak Sequence Error", 1}, {"Nak Sequence Error Implied", 2}, {"RTO", 3}}),
            (Counts{{naks_received, 1}, {gaps_seen, 2}, {timeouts, 3}}));
}

TEST(Meanings, NoNameAddsToTwoMeaningsAndNoRuleIsHidden) {
  std::set<std::pair<Source, std::string_view>> seen;
  for (const Rule& rule : rules()) {
    for (const std::string_view pattern : split(rule.names, ",")) {
      if (pattern.starts_with('-')) continue;
      EXPECT_TRUE(seen.emplace(rule.source, pattern).second) << pattern;
      std::string name(pattern);
      std::ranges::replace(name, '#', '3');
      EXPECT_EQ(counted(rule.source, {{name, 1}}, {{name, 3}}),
                (Counts{{rule.count, 2 * rule.scale}}))
          << name;
    }
  }
}

TEST(MetricNames, AreReadable) {
  EXPECT_EQ(metric_names({"[0]: rx_bytes", "port.rx-1", "ifHCInOctets", "TSO pkts tx", "a b", "a.b",
                          "a_b_2", "a b", "→"}),
            (std::vector<std::string>{"_0_rx_bytes", "port_rx_1", "if_hc_in_octets", "tso_pkts_tx",
                                      "a_b", "a_b_3", "a_b_2", "a_b_4", "unnamed"}));
}

template <class Items>
const auto& any_of(const Items& items, Random& random) {
  return items[random.below(std::size(items))];
}

TEST(MetricNames, AreValidAndDistinctWhateverTheKeys) {
  Random random(1);
  const std::string letters = "aA2_ .#\xFF\"";
  for (int round = 0; round < 300; ++round) {
    std::vector<std::string> names(12);
    for (std::string& name : names) {
      while (random.below(3) != 0) name += any_of(letters, random);
    }
    std::set<std::string> metrics;
    std::set<std::string> keys;
    const auto layout = Layout::of(Source::ethtool, names);
    for (const Counter& counter : layout->counters) {
      ASSERT_TRUE(metrics.insert(counter.metric).second && keys.insert(counter.name).second);
      ASSERT_EQ(counter.metric.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_"),
                std::string::npos);
      ASSERT_FALSE(counter.metric.empty() || matches("#*", counter.metric));
    }
  }
}

TEST(Dumps, AnyJumbleOfTheirWordsIsReadOrRefused) {
  const std::vector<std::string_view> pieces = split(
      "\n|\n| | |:|: |\nlink a/1 |link |/|\nrx_x|7|-1|[|]|{|\nNIC statistics:\n|"
      "\nFEC parameters for |\nSettings for |Lane 0|\ncorrected_bits: |state |cntn |\nLQPN|"
      "\na/ports/1/|counters/|rate|\nIdentifier: 0x|\nLaser output power: | mW / |inf|dBm|"
      "\na@b:~# |ethtool -S |ssh|\x1b[| port 1 ==> | (Up)|1700000000|\"ifname\"",
      "|");
  Random random(1);
  size_t read = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text;
    for (int i = 0; i < 60; ++i) text += any_of(pieces, random);
    std::stringbuf buffer(text);
    LineReader lines(buffer, "paste");
    try {
      for (const DumpedPort& port : gather_ports({read_dumps(lines)}).ports) {
        port_record(port.last, port.increments().value_or(Increments()), "");
      }
      ++read;
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("paste:")) << error.what();
    }
  }
  EXPECT_GT(read, 300);
}

TEST(Modules, AnyMemoryGivesLightThatARecordCanHold) {
  Random random(1);
  const std::vector<uint8_t> identifiers{0x03, 0x11, 0x18};
  size_t lanes = 0;
  for (int round = 0; round < 1000; ++round) {
    const auto state = read_module([&](const ModuleRange& range) {
      std::vector<uint8_t> bytes(random.below(20) == 0 ? 0 : range.length);
      for (uint8_t& byte : bytes) {
        byte = range.offset == 0 ? any_of(identifiers, random)
                                 : static_cast<uint8_t>(random.below(256));
      }
      return bytes;
    });
    for (const Light& lane : state.value_or(PortState()).rx_lanes) {
      ASSERT_TRUE(lane.dbm >= Light::kDarkDbm && lane.dbm <= 100);
      ASSERT_LT(lane.low_dbm.value_or(-100), lane.high_dbm.value_or(100));
      ++lanes;
    }
  }
  EXPECT_GT(lanes, 500);
}

}  // namespace
}  // namespace graylink::counters
