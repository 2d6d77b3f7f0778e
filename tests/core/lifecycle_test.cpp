// When findings open and close.
#include "core/findings/lifecycle.hpp"

#include <gtest/gtest.h>

#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

class Lifecycles : public testing::Test {
 protected:
  // A fault that two windows agree on.
  static Candidate found(Suspect suspect, Symptom symptom, double log_odds = 100) {
    return {.finding = {.suspect = std::move(suspect), .symptom = symptom, .confidence = 1},
            .search = SearchId{},
            .agreeing = 2,
            .log_odds = log_odds};
  }

  Lifecycle::Changes update(const std::vector<Candidate>& candidates, double seconds = 1) {
    return lifecycle.update(
        candidates, now += seconds,
        {is_complete, [&](auto&&...) { return is_measured; }, [](auto&&...) { return true; }});
  }

  Fabric fabric{2, 2, 2};
  Suspect up = fabric.suspect({"leaf1", "spine1"});
  Lifecycle lifecycle;
  double now = 0;
  bool is_complete = true;
  bool is_measured = true;
};

TEST_F(Lifecycles, ACableThatFlapsIsOneFindingWithOneNameHoweverItsDirectionsAreSeen) {
  Candidate out = found(up, Symptom::loss);
  Candidate back = found(fabric.suspect({"spine1", "leaf1"}), Symptom::loss);
  out.finding.cause = back.finding.cause = Cause::flap;
  ASSERT_EQ(update({out}).opened.size(), 1);
  for (const std::vector<Candidate>& seen : {std::vector{back}, {out, back}, {back, out}, {back}}) {
    const Lifecycle::Changes changes = update(seen);
    ASSERT_EQ(changes.open.size(), 1) << "at " << now;
    EXPECT_EQ(changes.open[0].suspect.from, "leaf1") << "at " << now;
  }
}

TEST_F(Lifecycles, AFlapStaysAFlapInTheMiddleOfAnOutage) {
  Candidate flap = found(up, Symptom::loss);
  flap.finding.cause = Cause::flap;
  update({flap});
  EXPECT_EQ(update({found(up, Symptom::loss)}).open.at(0).cause, Cause::flap);
}

TEST_F(Lifecycles, AFindingThatComesBackIsHeldTwiceAsLong) {
  update({found(up, Symptom::loss)});
  ASSERT_EQ(update({}, 6).closed.size(), 1);
  ASSERT_EQ(update({found(up, Symptom::loss)}).opened.size(), 1);
  EXPECT_EQ(update({}, 6).closed.size(), 0);
  EXPECT_EQ(update({}, 5).closed.size(), 1);
}

TEST_F(Lifecycles, TheLastLossesOfAClosedFindingDoNotOpenItAgain) {
  update({found(up, Symptom::loss)});
  ASSERT_EQ(update({}, 6).closed.size(), 1);
  Candidate weak = found(up, Symptom::loss, 20);
  weak.finding.began = 0;
  EXPECT_EQ(update({weak}).opened.size(), 0);
  weak.finding.began = now;
  EXPECT_EQ(update({weak}).opened.size(), 1);
}

TEST_F(Lifecycles, ASearchThatWasCutShortClosesNothing) {
  Candidate loss = found(up, Symptom::loss);
  loss.flows = {1, 2};
  loss.tuples = 2;
  update({loss});
  is_complete = false;
  EXPECT_EQ(update({}, 60).open.size(), 1);
  is_complete = true;
  EXPECT_EQ(update({}).closed.at(0).outcome, Finding::Outcome::recovered);
}

TEST_F(Lifecycles, AnUnmeasuredFindingStaysSoAcrossARestartUntilItIsSeenCleanOrFaulty) {
  for (const bool is_mended : {true, false}) {
    lifecycle = {};
    is_measured = false;
    update({found(up, Symptom::loss)});
    const std::vector<Finding> closed = update({}, 6).closed;
    ASSERT_EQ(closed.at(0).outcome, Finding::Outcome::unmeasured);
    lifecycle = {};
    lifecycle.restore(1, closed, now);
    lifecycle.move_to(fabric.topology);
    EXPECT_EQ(update({}, 3600).unmeasured.size(), 1);

    is_measured = true;
    EXPECT_EQ(update({}).closed.size(), 0) << "a fault takes a while to show";
    const Lifecycle::Changes changes =
        is_mended ? update({}, 5) : update({found(up, Symptom::loss)});
    EXPECT_EQ(changes.unmeasured.size(), 0);
    EXPECT_EQ(changes.opened.size(), is_mended ? 0 : 1);
    EXPECT_EQ(changes.closed.size(), is_mended ? 1 : 0);
  }
}

TEST_F(Lifecycles, AnUndersampledDelayWaitsForMoreRoundTrips) {
  Candidate delay = found(up, Symptom::delay);
  delay.sampling = Sampling::undersampled;
  for (int second = 0; second < 3; ++second) EXPECT_EQ(update({delay}).opened.size(), 0);
  delay.sampling = Sampling::ample;
  EXPECT_EQ(update({delay}).opened.size(), 1);
}

TEST_F(Lifecycles, OddsThatSoManySearchesReachByChanceAreADoubtWhateverTheSymptom) {
  for (const Symptom symptom : {Symptom::loss, Symptom::delay}) {
    EXPECT_EQ(update({found(up, symptom, 6)}).doubts.size(), 1);
    EXPECT_EQ(update({found(up, symptom, 14)}).opened.size(), 1);
  }
}

TEST_F(Lifecycles, LossOnANicsCableWaitsOneUpdateForTheNicToShowIt) {
  Candidate cable = found(fabric.suspect({"leaf2", "gpu4/nic0"}), Symptom::loss);
  cable.sampling = Sampling::provisional;
  for (const Candidate& next : {cable, found(fabric.suspect("gpu4/nic0"), Symptom::loss)}) {
    lifecycle = {};
    EXPECT_EQ(update({cable}).opened.size(), 0);
    const Lifecycle::Changes changes = update({next});
    ASSERT_EQ(changes.opened.size(), 1);
    EXPECT_EQ(changes.opened[0].suspect.kind, next.finding.suspect.kind);
  }
}

TEST_F(Lifecycles, TheEndOfACablesDelayIsNoFindingOnItsHost) {
  ASSERT_EQ(update({found(fabric.suspect({"gpu4/nic0", "leaf2"}), Symptom::delay)}).opened.size(),
            1);
  Candidate host = found(Suspect::of_host("gpu4"), Symptom::delay, 17);
  host.is_agent = true;
  const Lifecycle::Changes changes = update({host});
  ASSERT_EQ(changes.open.size(), 1);
  EXPECT_EQ(changes.open[0].suspect.kind, Suspect::Kind::link);

  host.finding.suspect.name = "gpu";
  EXPECT_EQ(update({host}).opened.size(), 1) << "another host is news";
}

TEST_F(Lifecycles, ACircuitAndALinkTakeTheirIdsFromOneSequenceAndCloseAlike) {
  const Suspect circuit{.id = Suspect::kOffFabric, .from = "nyc", .to = "chicago"};
  const std::vector both{found(up, Symptom::loss),
                         direct_candidate({circuit}, Symptom::bandwidth, Cause::congestion, 1, {})};
  ASSERT_EQ(update(both).opened.size(), 2);
  lifecycle.move_to(fabric.topology);
  const std::vector<Finding> open = update(both).open;
  ASSERT_EQ(open.size(), 2);
  EXPECT_EQ(std::pair(open[0].id, open[1].id), std::pair(uint64_t{1}, uint64_t{2}));
  EXPECT_EQ(update({}).closed.size(), 0);
  EXPECT_EQ(update({}, 5).closed.size(), 2);
}

TEST_F(Lifecycles, RestoredFindingsKeepTheirIdsUntilTheEvidenceHasHadTimeToReturn) {
  const Candidate replayed = found(up, Symptom::loss);
  const Candidate returns = found(fabric.suspect({"leaf2", "spine1"}), Symptom::delay);
  const Candidate mended = found(fabric.suspect({"leaf2", "spine2"}), Symptom::loss);
  const Candidate fresh = found(fabric.suspect({"spine2", "leaf1"}), Symptom::loss);
  std::vector saved{replayed.finding, returns.finding, mended.finding};
  for (uint64_t id = 5; Finding & finding : saved) {
    finding.id = id++;
    finding.suspect.id = 0;  // only names are stored
  }
  update({fresh, replayed});
  lifecycle.restore(9, saved, now);
  lifecycle.move_to(fabric.topology);

  Lifecycle::Changes changes = update({fresh, replayed});
  std::map<uint64_t, LinkId> links;
  for (const Finding& finding : changes.open) links[finding.id] = finding.suspect.id;
  EXPECT_EQ(links, (std::map<uint64_t, LinkId>{{5, up.id},
                                               {6, returns.finding.suspect.id},
                                               {7, mended.finding.suspect.id},
                                               {10, fresh.finding.suspect.id}}));
  EXPECT_EQ(changes.unconfirmed, (std::vector<uint64_t>{6, 7}));

  changes = update({fresh, replayed, returns}, 15);
  EXPECT_TRUE(changes.opened.empty() && changes.closed.empty());
  EXPECT_EQ(changes.unconfirmed, std::vector<uint64_t>{7});
  changes = update({fresh, replayed, returns}, 5);
  ASSERT_EQ(changes.closed.size(), 1);
  EXPECT_EQ(changes.closed[0].id, 7);
}

TEST_F(Lifecycles, ARestoredFindingWaitsUnseenForItsPartOfTheFabricToBeDiscovered) {
  Finding saved = found(up, Symptom::loss).finding;
  saved.id = 3;
  lifecycle.restore(3, {&saved, 1}, now);
  lifecycle.move_to(Topology());
  const Lifecycle::Changes changes = update({});
  EXPECT_TRUE(changes.open.empty() && changes.closed.empty());
  lifecycle.move_to(fabric.topology);
  EXPECT_EQ(update({}).open.at(0).id, 3);
}

}  // namespace
}  // namespace graylink::synthetic
