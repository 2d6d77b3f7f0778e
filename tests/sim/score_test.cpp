#include "sim/score.hpp"

#include <gtest/gtest.h>

namespace graylink::sim {
namespace {

using Counts = std::array<uint64_t, 3>;  // found, required, wrong

Suspect link(const char* from, const char* to, const char* port = "") {
  return {.from = from, .to = to, .from_port = port};
}

Counts counts(const Accuracy& accuracy) {
  return {accuracy.recall.hits, accuracy.recall.total,
          accuracy.precision.total - accuracy.precision.hits};
}

class Scorer : public testing::Test {
 protected:
  Score judge(const std::vector<Finding>& findings, Floor floor = Floor::applied) const {
    return score(findings, truth, floor);
  }

  Suspect bad = link("leaf1", "spine1");
  Suspect healthy = link("leaf2", "spine1");
  Truth truth{{.kind = FaultKind::loss, .places = {bad}, .above_floor = true}};
};

TEST_F(Scorer, OnlyTheDirectedLinkOnItsOwnCableIsAHit) {
  EXPECT_EQ(counts(judge({{.suspect = bad}}).exact), (Counts{1, 1, 0}));
  EXPECT_EQ(counts(judge({}).exact), (Counts{0, 1, 0}));
  for (const Suspect& other : {link("spine1", "leaf1"), link("leaf1", "spine1", "swp2"),
                               Suspect{.kind = Suspect::Kind::network_switch, .name = "leaf1"}}) {
    const Score wrong = judge({{.suspect = other}});
    EXPECT_EQ(counts(wrong.grouped), (Counts{0, 1, 1})) << other.label();
    EXPECT_TRUE(wrong.blames_healthy());
  }
}

TEST_F(Scorer, AnAlternativeCostsBothExactPrecisionAndExactRecall) {
  for (const Finding& vague : {Finding{.suspect = bad, .alternatives = {healthy}},
                               Finding{.suspect = healthy, .alternatives = {bad}}}) {
    const Score result = judge({vague});
    EXPECT_EQ(counts(result.exact), (Counts{0, 1, 1}));
    EXPECT_EQ(counts(result.grouped), (Counts{1, 1, 0}));
    EXPECT_EQ(result.faults[0].group, 2);
  }
  truth[0].places.push_back(link("spine1", "leaf1"));
  EXPECT_EQ(counts(judge({{.suspect = truth[0].places[1], .alternatives = {bad}}}).exact),
            (Counts{1, 1, 0}));
}

TEST_F(Scorer, ASecondFindingOnOneFaultEarnsNothing) {
  const Score result = judge({{.suspect = bad}, {.suspect = bad}, {.suspect = healthy}});
  EXPECT_EQ(result.exact.precision.value(), 0.5);
  EXPECT_DOUBLE_EQ(result.exact.f1(), 2.0 / 3);
}

TEST_F(Scorer, AFaultBelowTheFloorIsNeitherRequiredNorFalse) {
  truth[0].above_floor = false;
  EXPECT_EQ(counts(judge({}).exact), (Counts{0, 0, 0}));
  EXPECT_EQ(judge({{.suspect = bad}}).exact.precision.total, 0);
  EXPECT_EQ(counts(judge({}, Floor::ignored).exact), (Counts{0, 1, 0}));
}

TEST_F(Scorer, EveryFindingOnAFaultMustHaveItsCause) {
  const Finding right{.suspect = bad, .cause = Cause::silent_drop};
  EXPECT_TRUE(judge({right}).faults[0].right_cause);
  EXPECT_FALSE(judge({right, {.suspect = bad, .cause = Cause::flap}}).faults[0].right_cause);
  EXPECT_FALSE(judge({}).faults[0].right_cause);
}

TEST_F(Scorer, ABusyOrPausedLinkMustNotBeCalledBroken) {
  const auto blames = [&](const Suspect& suspect, Cause cause) {
    return judge({{.suspect = suspect, .cause = cause}}).blames_healthy();
  };
  truth[0].kind = FaultKind::ecmp_collision;
  EXPECT_FALSE(blames(bad, Cause::congestion));
  EXPECT_TRUE(blames(bad, Cause::added_delay));
  EXPECT_TRUE(blames(bad, Cause::undetermined));
  truth[0].kind = FaultKind::pause_storm;
  EXPECT_FALSE(blames(bad, Cause::pause_storm));
  EXPECT_TRUE(blames(healthy, Cause::pause_storm)) << "a victim";

  const Score host = judge({{.suspect = {.kind = Suspect::Kind::host, .name = "gpu1"}}});
  EXPECT_FALSE(host.blames_healthy());
  EXPECT_EQ(counts(host.grouped), (Counts{0, 0, 1})) << "but it is false";
}

}  // namespace
}  // namespace graylink::sim
