#include "service/protocol/protocol.hpp"

#include <cmath>
#include <functional>

#include <gmock/gmock.h>

#include "tests/support/expect_error.hpp"

namespace graylink::service {
namespace {

// Each field has a value of its own, so that one which is lost or swapped shows.
AgentReport full_report() {
  return {.host = "h\xFF",
          .introduction =
              {{.nics = {{"d", "g", verbs::Network::ipv6, {"::1", 1, 2, 3}, 4096, {4, 0}}}}},
          .tallies = {{.tally = {.sent = 9}}},
          .observations = {{Observation::Kind::probe,
                            1,
                            2,
                            "a",
                            "b",
                            3,
                            4,
                            5,
                            6,
                            0,
                            99,
                            20,
                            7,
                            8,
                            9,
                            {10},
                            {11},
                            {12},
                            {13},
                            {14},
                            Observation::Clock::hardware,
                            Path{{"s", "p"}},
                            Path{}}},
          .ports = {{1,
                     2,
                     Node::Kind::nic,
                     "n",
                     "",
                     "m",
                     {{Count::driver_errors, 3}},
                     {{"o", 4}},
                     false,
                     5,
                     PcieLink{6, 7},
                     PcieLink{8, 9},
                     Light{10, 11, 12},
                     Light{0}}}};
}

TEST(Protocol, KeepsEveryFieldOfARecordAndTextThatIsNotUtf8) {
  const AgentReport sent = full_report();
  const AgentReport read = decode_report(encode(sent));
  EXPECT_EQ(read.host, sent.host);
  EXPECT_EQ(read.introduction.value().nics, sent.introduction.value().nics);
  EXPECT_EQ(read.observations, sent.observations);
  EXPECT_EQ(read.ports, sent.ports);
}

TEST(Protocol, TellsNoAssignmentsFromUnchangedOnes) {
  EXPECT_FALSE(decode_orders(encode(HubOrders{})).assignments);
  EXPECT_TRUE(
      decode_orders(encode(HubOrders{.assignments = std::vector<Assignment>()})).assignments);
}

TEST(Protocol, RefusesValuesOutOfRange) {
  const std::vector<std::pair<std::function<void(AgentReport&)>, const char*>> cases{
      {[](AgentReport& it) { it.host.assign(256, 'h'); }, "a name is too long"},
      {[](AgentReport& it) { it.tallies[0].tally.low_us = NAN; }, "a tally is out of range"},
      {[](AgentReport& it) { it.tallies[0].tally.lost = 10; }, "does not add up"},
      {[](AgentReport& it) { it.observations[0].rtt_us[0] = INFINITY; }, "not finite"},
      {[](AgentReport& it) { it.observations[0].lost_return = UINT64_MAX; }, "an observation"},
      {[](AgentReport& it) { it.observations[0].kind = Observation::Kind{2}; }, "too large"},
      {[](AgentReport& it) { it.observations[0].path = Path(65); }, "a path is too long"},
      {[](AgentReport& it) { it.ports[0].rx_light = Light{0, NAN}; }, "not finite"}};
  for (const auto& [damage, problem] : cases) {
    AgentReport report = full_report();
    damage(report);
    EXPECT_THAT(error_of([&] { decode_report(encode(report)); }), testing::HasSubstr(problem));
  }
}

}  // namespace
}  // namespace graylink::service
