// A port's gauges over months, and the warnings that they give.
#include "service/repair/port_history.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "service/repair/cable.hpp"
#include "service/repair/risk.hpp"

namespace graylink::service {
namespace {

constexpr int kFirstDay = 20'000;

TEST(PortSeries, StaysBoundedAndInOrderWhateverTheDays) {
  EXPECT_TRUE(rc::check([] {
    PortSeries series;
    int32_t newest = 0;
    for (const int32_t day :
         *rc::gen::container<std::vector<int32_t>>(200, rc::gen::inRange(0, 900))) {
      series.put({.day = day});
      newest = std::max(newest, day);
      const std::span<const PortSample> samples = series.samples();
      RC_ASSERT(samples.size() <= PortSeries::kMaxSamples);
      RC_ASSERT(series.has(newest));
      for (size_t i = 1; i < samples.size(); ++i)
        RC_ASSERT(samples[i - 1].day + samples[i - 1].days <= samples[i].day);
    }
  }));
}

class PortHistoryTest : public testing::Test {
 protected:
  // A day's reading of each of twelve ports. `change` may alter a module's.
  void run(int days, const std::function<void(int port, int day, Transceiver&)>& change) {
    for (const int last = today + days; today < last; ++today) {
      for (int port = 0; port < 12; ++port) {
        PortRecord record{.kind = Node::Kind::network_switch,
                          .node = "leaf1",
                          .port = fmt::format("swp{}", port),
                          .rx_light = Light{-2, -10, 4},
                          .module = Transceiver{.name = "ACME",
                                                .serial = fmt::format("S{}", port),
                                                .celsius = 45,
                                                .rx_dbm = {-2, -2.2, -1.8, -2}}};
        change(port, today, *record.module);
        history.add(record, now());
      }
    }
  }

  double now() const { return (kFirstDay + today) * kDaySeconds; }

  std::vector<std::string> at_risk(const PortHistory& of) const {
    std::vector<std::string> ports;
    for (const Risk& risk : rank_risks(of, now(), 100).risks) ports.push_back(risk.port.port);
    return ports;
  }

  std::unique_ptr<Store> store = open_sqlite({.place = ":memory:"});
  PortHistory history{*store};
  int today = 0;
};

TEST_F(PortHistoryTest, FadingLanesAreRankedByTheTimeLeftAndOutlastARestart) {
  run(100, [](int port, int day, Transceiver& module) {
    if (port == 3) module.rx_dbm[2] -= 0.04 * day;
    if (port == 7) module.rx_dbm[2] -= 0.06 * day;
  });
  EXPECT_THAT(at_risk(history), testing::ElementsAre("swp7", "swp3"));
  EXPECT_NEAR(rank_risks(history, now(), 1).risks.at(0).days_left.value_or(0), 38, 8);
  Changes changes;
  history.save(changes, SIZE_MAX);
  store->write(changes);
  EXPECT_THAT(at_risk(PortHistory(*store)), testing::ElementsAre("swp7", "swp3"));
}

TEST_F(PortHistoryTest, AWarmSummerAndOneBadDayAreNoRisk) {
  run(100, [](int port, int day, Transceiver& module) {
    module.celsius = 45 + 0.15 * day;
    if (port == 5 && day == 99) module.rx_dbm[0] = -12;
  });
  EXPECT_THAT(at_risk(history), testing::IsEmpty());
}

TEST_F(PortHistoryTest, ANewModuleStartsAfresh) {
  run(20, [](int port, int, Transceiver& module) { module.rx_dbm[0] = port == 1 ? -9.6 : -2; });
  ASSERT_THAT(at_risk(history), testing::ElementsAre("swp1"));
  run(1, [](int port, int, Transceiver& module) { module.serial += port == 1 ? "b" : ""; });
  EXPECT_THAT(at_risk(history), testing::IsEmpty());
  EXPECT_EQ(history.find({"leaf1", "swp1"}).value_or(PortPast{}).swaps.at(0).serial, "S1");
}

}  // namespace
}  // namespace graylink::service
