// The rules by which a hub condemns a host, on a clock of the test's own.
#include "service/hub/drains.hpp"

#include <gmock/gmock.h>

#include "core/evidence/evidence.hpp"

namespace graylink::service {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr double kDay = 86'400;

class DrainsTest : public testing::Test {
 protected:
  // The hosts that are condemned once each of these has been seen at fault by the reporters.
  std::vector<std::string> condemned(double now, const std::vector<std::string>& hosts,
                                     const std::vector<std::string>& reporters = {""}) {
    Verdict verdict;
    std::vector<std::vector<Sighting>> sightings;
    for (const std::string& host : hosts) {
      verdict.findings.push_back({.id = verdict.findings.size() + 1,
                                  .suspect = {.kind = Suspect::Kind::host, .name = host},
                                  .symptom = Symptom::errors,
                                  .cause = cause,
                                  .confidence = 0.999});
      sightings.emplace_back();
      for (const std::string& reporter : reporters) sightings.back().push_back({now, reporter});
    }
    const HubView view{.verdict = std::make_shared<const Verdict>(std::move(verdict))};
    drains->update(view, sightings, now);
    if (stores) drains->mark_stored(drains->state().second);
    std::vector<std::string> names;
    for (const Drains::Candidate& it : drains->update(view, sightings, now)) {
      if (it.spared.empty()) names.push_back(it.host);
    }
    return names;
  }

  void restart(double now) {
    drains = std::make_unique<Drains>(drains->state().first, 2, kDay, now);
  }

  std::unique_ptr<Drains> drains = std::make_unique<Drains>(Drains::State(), 2, kDay, 0);
  Cause cause = Cause::driver;
  bool stores = true;
};

TEST_F(DrainsTest, AFaultMustLastOrComeBackWithinADay) {
  EXPECT_THAT(condemned(1, {"a", "b", "c"}), IsEmpty());
  EXPECT_THAT(condemned(30, {"a"}), IsEmpty());
  EXPECT_THAT(condemned(31, {"a"}), ElementsAre("a"));
  EXPECT_THAT(condemned(kDay, {"b"}), ElementsAre("b"));
  EXPECT_THAT(condemned(2 * kDay + 1, {"c"}), IsEmpty());
}

TEST_F(DrainsTest, APlaceIsHeldForADayAfterItsFindingAndAcrossARestart) {
  condemned(1, {"a", "b"});
  EXPECT_THAT(condemned(31, {"a", "b"}), ElementsAre("a", "b"));
  restart(40);
  condemned(50, {"c", "d"});
  EXPECT_THAT(condemned(kDay, {"c", "d"}), IsEmpty());
  EXPECT_THAT(condemned(kDay + 31, {"c", "d"}), ElementsAre("c", "d"));
}

TEST_F(DrainsTest, OnlyFreshEvidenceCondemns) {
  condemned(1, {"a"});
  EXPECT_THAT(condemned(31, {"a"}), ElementsAre("a"));
  EXPECT_THAT(condemned(60, {"a"}, {}), ElementsAre("a"));
  EXPECT_THAT(condemned(62, {"a"}, {}), IsEmpty());
  EXPECT_THAT(condemned(70, {"a"}), ElementsAre("a"));
  restart(65);  // the uptime that was saved before a kill
  EXPECT_THAT(condemned(71, {"a"}, {}), IsEmpty());
}

TEST_F(DrainsTest, OneAgentCondemnsOnlyItsOwnHost) {
  const std::vector<std::string> one(5, "a.example.com");
  condemned(1, {"a", "b"}, one);
  EXPECT_THAT(condemned(31, {"a", "b"}, one), ElementsAre("a"));
  EXPECT_THAT(condemned(32, {"b"}, {"a", "c"}), IsEmpty());
  EXPECT_THAT(condemned(62, {"b"}, {"a", "c"}), ElementsAre("b"));
}

TEST_F(DrainsTest, APlaceThatIsNotStoredCondemnsNoOne) {
  stores = false;
  condemned(1, {"a"});
  EXPECT_THAT(condemned(31, {"a"}), IsEmpty());
  stores = true;
  EXPECT_THAT(condemned(32, {"a"}), ElementsAre("a"));
}

TEST_F(DrainsTest, AHostThatIsFreedBeginsAnew) {
  condemned(1, {"a"});
  condemned(31, {"a"});
  EXPECT_FALSE(drains->free("b", 32));
  EXPECT_TRUE(drains->free("a", 32));
  EXPECT_THAT(drains->places(32), IsEmpty());
  EXPECT_THAT(condemned(33, {"a"}), IsEmpty());
}

TEST_F(DrainsTest, BusyCpusDrainNoHost) {
  cause = Cause::slow_host;
  condemned(1, {"a"});
  EXPECT_THAT(condemned(31, {"a"}), IsEmpty());
}

TEST(Evidence, AFlowThatTwoAgentsTellOfHasNoReporter) {
  Evidence evidence;
  const auto tell = [&](const std::string& host, Tick now) {
    evidence.set_time(now);
    evidence.set_reporter(host);
    evidence.add(Observation{.src = "a/nic0", .dst = "b/nic0", .sent = 9, .lost = 1});
    const std::string* reporter = evidence.reporter(evidence.flows().front().source);
    return reporter != nullptr ? *reporter : "none";
  };
  EXPECT_EQ(tell("a", 0), "a");
  EXPECT_EQ(tell("c", 10), "none");
  EXPECT_EQ(tell("a", 20), "none");
  EXPECT_EQ(tell("a", 20 + Evidence::kPortWindow), "a");
}

}  // namespace
}  // namespace graylink::service
