// The passes that refine candidates.
#include "core/findings/passes/passes.hpp"

#include <gmock/gmock.h>

#include "core/evidence/parameters.hpp"
#include "core/evidence/placement.hpp"
#include "core/report/sentences.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

Evidence evidence_of(Fabric& fabric, bool software_clock = false) {
  Evidence evidence;
  for (Observation& observation : fabric.probe()) {
    if (software_clock) observation.clock = Observation::Clock::software;
    evidence.add(observation);
  }
  return evidence;
}

// Each test runs all the passes, and is named after the one without which it fails.
class Passes : public testing::Test {
 protected:
  explicit Passes(bool software_clock = false) : evidence(evidence_of(fabric, software_clock)) {}

  // What a search of the whole would make of a fault, with every flow that meets it.
  Candidate found(Suspect suspect, Pattern pattern, double size) const {
    const bool is_delay = pattern == Pattern::steady_delay || pattern == Pattern::queue ||
                          pattern == Pattern::sporadic_queue;
    Candidate c{
        .finding = {.suspect = std::move(suspect),
                    .symptom = is_delay ? Symptom::delay : Symptom::loss,
                    .confidence = 1},
        .search = SearchId{.model = is_delay ? SearchId::Model::delay : SearchId::Model::loss},
        .log_odds = 100,
        .pattern = pattern};
    c.finding.suspect.probability = 1;
    (is_delay ? c.finding.added_delay_us : c.finding.loss_rate) = size;
    c.tuple_loss = pattern == Pattern::black_hole ? size : 0;
    c.finding.large_packets = pattern == Pattern::large_packet_loss;
    const Suspect& place = c.finding.suspect;
    for (uint32_t id = 0; id < table.flows.size(); ++id) {
      const auto meets = [&](LinkId link) {
        const Node& head = table.fabric->node(table.router->head(link));
        return c.is_link() ? link == place.id : head.name == place.name || head.host == place.name;
      };
      if (std::ranges::any_of(table.flows[id].forward, meets)) c.flows.push_back(id);
    }
    c.tuples = c.flows.size();
    return c;
  }

  Candidate found(const Link& link, Pattern pattern, double size) const {
    return found(fabric.suspect(link), pattern, size);
  }

  static Candidate in_window(size_t window, Candidate c) {
    c.search->window = window;
    return c;
  }

  // "leaf1 → spine1: congestion" for each significant candidate.
  std::vector<std::string> refined(std::vector<Candidate> candidates) {
    passes::run_all(candidates,
                    {ports, incidence, cables, whole, counters, short_windows, notes, 40});
    kept = std::move(candidates);
    std::vector<std::string> lines;
    for (Candidate& c : kept) {
      describe(c);
      if (c.is_significant())
        lines.push_back(c.finding.suspect.label() + ": " + std::string(name_of(c.finding.cause)));
    }
    return lines;
  }

  Fabric fabric{3, 2, 2};
  Evidence evidence;
  Placement placement{evidence, fabric.topology};
  const FlowTable& table = placement.table();
  Timeline timeline = evidence.timeline();
  Window whole = Window(evidence, timeline, table, timeline.span.end).widen(timeline.span.begin);
  Ports ports{evidence, table};
  inference::Incidence incidence{table};
  inference::Cables cables{table, kParams.cables.max_us};
  std::vector<Candidate> counters;
  size_t short_windows = 0;
  std::vector<std::string> notes;
  std::vector<Candidate> kept;
  Link up{"leaf1", "spine1"};
  Link down{"spine1", "leaf1"};
};

TEST_F(Passes, SplitBlackHoles) {
  Candidate whole_switch = found(fabric.suspect("spine1"), Pattern::black_hole, 1);
  whole_switch.log_odds = 150;
  whole_switch.flows = found(up, Pattern::random_loss, 1).flows;
  const Candidate other = found(Link{"leaf2", "spine1"}, Pattern::random_loss, 1);
  whole_switch.flows.insert(whole_switch.flows.end(), other.flows.begin(), other.flows.end());
  std::ranges::sort(whole_switch.flows);
  EXPECT_THAT(refined({whole_switch, in_window(1, found(up, Pattern::random_loss, 1)),
                       in_window(1, other)}),
              UnorderedElementsAre("leaf1 → spine1: undetermined", "leaf2 → spine1: undetermined"));
}

TEST_F(Passes, MergeWindows) {
  Candidate brief = in_window(1, found(up, Pattern::steady_delay, 9));
  brief.log_odds = 200;
  brief.sampling = Sampling::undersampled;
  ASSERT_THAT(refined({found(up, Pattern::steady_delay, 5), brief}),
              ElementsAre("leaf1 → spine1: added_delay"));
  EXPECT_EQ(kept[0].finding.added_delay_us, 9);
  EXPECT_EQ(kept[0].agreeing, 2);
  EXPECT_EQ(kept[0].sampling, Sampling::ample) << "the longer window has enough round trips";
}

TEST_F(Passes, MergeWindowsPrefersASlowLinkToTheQueueThatItCauses) {
  Candidate slow = found(up, Pattern::steady_delay, 9);
  slow.finding.large_packets = true;
  Candidate queue = in_window(1, found(up, Pattern::queue, 9));
  queue.log_odds = 150;
  EXPECT_THAT(refined({queue, slow}), ElementsAre("leaf1 → spine1: reduced_rate"));
}

TEST_F(Passes, MergeWindowsSeesThatAQueueOnlyStoodStillWhicheverDirectionComesFirst) {
  const auto on_cable = [&](const Link& first, Pattern pattern, double round_trips) {
    Candidate c = found(first, pattern, 9);
    c.finding.alternatives = {fabric.suspect(Link{first.second, first.first})};
    c.round_trips = round_trips;
    return c;
  };
  Candidate still = in_window(1, on_cable({"leaf1", "gpu1/nic0"}, Pattern::steady_delay, 10));
  still.log_odds = 200;
  EXPECT_THAT(refined({still, on_cable({"gpu1/nic0", "leaf1"}, Pattern::queue, 40)}),
              ElementsAre("leaf1 → gpu1/nic0: congestion"));
}

TEST_F(Passes, CorrectForWindows) {
  short_windows = 10;
  const auto after = [&](double confidence, size_t window = SearchId::kWhole) {
    Candidate c = in_window(window, found(up, Pattern::random_loss, 0.01));
    c.finding.confidence = c.finding.suspect.probability = confidence;
    refined({c});
    EXPECT_DOUBLE_EQ(kept.at(0).finding.suspect.probability, kept.at(0).finding.confidence);
    return kept.at(0).finding.confidence;
  };
  EXPECT_NEAR(after(0.03), 0.03, 0.005);
  EXPECT_LT(after(0.9), kParams.confidence.finding);
  EXPECT_DOUBLE_EQ(after(1), 1);
  EXPECT_GT(after(0.98), kParams.confidence.finding);
  EXPECT_LT(after(0.98, 3), kParams.confidence.finding);
  for (int percent = 1; percent < 99; ++percent)
    EXPECT_LT(after(percent / 100.0), after((percent + 1) / 100.0)) << percent;
}

TEST_F(Passes, DropStalePaths) {
  // Flows that were traced over spine2 and now take the dead link to spine1.
  const Candidate hole = found(Link{"leaf1", "spine2"}, Pattern::black_hole, 1);
  EXPECT_THAT(refined({hole}), ElementsAre("leaf1 → spine2: silent_drop"));
  EXPECT_THAT(refined({hole, found(up, Pattern::random_loss, 1)}),
              ElementsAre("leaf1 → spine1: undetermined"));
}

TEST_F(Passes, DropLongCables) {
  const auto both_ways = [&](double us) {
    return refined({found(up, Pattern::steady_delay, us), found(down, Pattern::steady_delay, us)});
  };
  EXPECT_THAT(both_ways(2), IsEmpty());
  EXPECT_EQ(both_ways(20).size(), 2) << "no cable is that long";
  Candidate one_way = found(up, Pattern::steady_delay, 2);
  EXPECT_EQ(refined({one_way}).size(), 1);
  one_way.model_probability = kParams.confidence.model_without_paths;
  EXPECT_THAT(refined({one_way}), IsEmpty());
}

TEST_F(Passes, JoinCounters) {
  counters = {direct_candidate({fabric.suspect(up)}, Symptom::errors, Cause::corruption, 0.99, {})};
  EXPECT_THAT(refined({}), ElementsAre("leaf1 → spine1: corruption"));
  EXPECT_THAT(refined({found(up, Pattern::random_loss, 0.01)}),
              ElementsAre("leaf1 → spine1: corruption"));
  EXPECT_EQ(kept[0].finding.loss_rate, 0.01);
}

TEST_F(Passes, JoinCountersTakesMarksOnASlowLinkForItsEffect) {
  counters = {direct_candidate({fabric.suspect(up)}, Symptom::delay, Cause::congestion, 0.1, {})};
  Candidate slow = found(up, Pattern::steady_delay, 9);
  EXPECT_THAT(refined({slow}), ElementsAre("leaf1 → spine1: congestion"));
  slow.finding.large_packets = true;
  EXPECT_THAT(refined({slow}), ElementsAre("leaf1 → spine1: reduced_rate"));
}

TEST_F(Passes, JoinCountersDropsGapsThatRepeatALossWhichFlowsOrPortsHavePlaced) {
  const Suspect cable = fabric.suspect({"leaf2", "gpu3/nic0"});
  counters = {direct_candidate({cable}, Symptom::loss, Cause::undetermined, 0.99, {})};
  EXPECT_THAT(refined({}), ElementsAre("leaf2 → gpu3/nic0: undetermined"));
  EXPECT_THAT(refined({found(up, Pattern::random_loss, 0.01)}),
              ElementsAre("leaf1 → spine1: undetermined"));
  counters.push_back(
      direct_candidate({fabric.suspect(up)}, Symptom::errors, Cause::corruption, 0.99, {}));
  EXPECT_THAT(refined({}), ElementsAre("leaf1 → spine1: corruption"));
}

TEST_F(Passes, ConfirmQueues) {
  const Candidate queue = found(up, Pattern::sporadic_queue, 9);
  refined({queue});
  EXPECT_THAT(kept, IsEmpty());
  counters = {direct_candidate({fabric.suspect(up)}, Symptom::delay, Cause::congestion, 0.1, {})};
  EXPECT_THAT(refined({queue}), ElementsAre("leaf1 → spine1: congestion"));
}

TEST_F(Passes, AssignCauses) {
  for (const auto& [pattern, cause] : {std::pair{Pattern::steady_delay, "added_delay"},
                                       {Pattern::queue, "congestion"},
                                       {Pattern::loss_in_queue, "congestion"},
                                       {Pattern::large_packet_loss, "small_mtu"},
                                       {Pattern::black_hole, "silent_drop"},
                                       {Pattern::random_loss, "undetermined"}}) {
    EXPECT_THAT(refined({found(up, pattern, 1)}), ElementsAre(label(up) + ": " + cause));
  }
}

TEST_F(Passes, AssignCausesTakesLossInAQueueForItsOverflow) {
  EXPECT_THAT(refined({found(up, Pattern::random_loss, 0.01), found(up, Pattern::queue, 40)}),
              ElementsAre("leaf1 → spine1: congestion", "leaf1 → spine1: congestion"));
}

TEST_F(Passes, WeighGaps) {
  const auto gaps_at = [&](double rate) {
    counters = {direct_candidate({fabric.suspect("leaf1")}, Symptom::loss, Cause::undetermined,
                                 0.99, {fact::SequenceErrors{}})};
    counters[0].finding.loss_rate = rate;
    return refined({});
  };
  EXPECT_THAT(gaps_at(0.02), IsEmpty()) << "probes would have been lost too";
  EXPECT_THAT(gaps_at(1e-5), ElementsAre("switch leaf1: undetermined"));
}

TEST_F(Passes, FoldIntoHostsPrefersACableToTheAgentBehindIt) {
  Candidate agent = found(Suspect::of_host("gpu1"), Pattern::steady_delay, 40);
  agent.is_agent = true;
  EXPECT_THAT(refined({found(Link{"gpu1/nic0", "leaf1"}, Pattern::steady_delay, 40), agent}),
              ElementsAre("gpu1/nic0 → leaf1: added_delay"));
}

TEST_F(Passes, FoldIntoHosts) {
  const Candidate host = found(Suspect::of_host("gpu1"), Pattern::queue, 90);
  const Candidate cable = found(Link{"gpu1/nic0", "leaf1"}, Pattern::random_loss, 0.01);
  EXPECT_THAT(refined({host, cable}), ElementsAre("host gpu1: slow_host"));
}

TEST_F(Passes, FoldIntoSlowCables) {
  Candidate slow = found(up, Pattern::steady_delay, 0.1);
  slow.finding.symptom = Symptom::rate;
  slow.finding.large_packets = true;
  slow.finding.cause = Cause::reduced_rate;
  ASSERT_THAT(refined({slow, found(down, Pattern::queue, 50),
                       found(Link{"leaf2", "spine1"}, Pattern::queue, 20)}),
              ElementsAre("leaf1 → spine1: reduced_rate"));
  EXPECT_THAT(kept[0].finding.evidence, Contains(HasSubstr("spread: leaf2 → spine1")));
  EXPECT_EQ(refined({slow, found(Link{"leaf2", "spine1"}, Pattern::queue, 20)}).size(), 2)
      << "a cable with no queue holds nothing back";
  slow.log_odds = 3;
  EXPECT_THAT(refined({slow, found(down, Pattern::queue, 50)}),
              Contains("spine1 → leaf1: congestion"))
      << "a rate that may be chance will be no finding";
}

TEST_F(Passes, FoldPauseVictims) {
  counters = {direct_candidate({fabric.suspect("gpu1/nic0")}, Symptom::pause, Cause::pause_storm,
                               0.99, {})};
  EXPECT_THAT(refined({found(down, Pattern::steady_delay, 40)}),
              ElementsAre("NIC gpu1/nic0: pause_storm"));
  EXPECT_EQ(refined({found(up, Pattern::steady_delay, 40)}).size(), 2)
      << "it leads away from the root";
  EXPECT_EQ(refined({found(fabric.suspect("spine1"), Pattern::steady_delay, 40)}).size(), 1)
      << "its flows may have waited at paused ports";
}

TEST_F(Passes, FoldBackPressure) {
  ASSERT_THAT(refined({found(Link{"leaf1", "gpu1/nic0"}, Pattern::queue, 90),
                       found(down, Pattern::queue, 40)}),
              ElementsAre("leaf1 → gpu1/nic0: congestion"));
  EXPECT_THAT(kept[0].finding.evidence, Contains(HasSubstr("spread: spine1 → leaf1")));
}

TEST_F(Passes, JoinDirections) {
  Candidate out = found(up, Pattern::outage, 1);
  out.facts = {fact::Loss{{fact::Flows::Group::opposite, 4, 0}, 100, 0}};
  ASSERT_EQ(refined({out, found(down, Pattern::outage, 1)}).size(), 1);
  EXPECT_EQ(suspects_of(kept[0].finding), (std::set{label(up), label(down)}));
  EXPECT_THAT(kept[0].finding.evidence, Not(Contains(HasSubstr("the other way"))));
}

TEST_F(Passes, JoinDirectionsWhenOnlyOneShowsTheOutages) {
  Candidate flap = found(up, Pattern::outage, 0.4);
  flap.flaps = 2;
  for (const Pattern pattern : {Pattern::random_loss, Pattern::outage}) {
    const Candidate back = found(down, pattern, 0.4);
    EXPECT_THAT(refined({flap, back}), ElementsAre(HasSubstr(": flap")));
    ASSERT_THAT(refined({back, flap}), ElementsAre(HasSubstr(": flap")));
    EXPECT_EQ(suspects_of(kept[0].finding), (std::set{label(up), label(down)}));
  }
  EXPECT_EQ(refined({flap, found(down, Pattern::large_packet_loss, 0.1)}).size(), 2);
}

TEST_F(Passes, JoinDirectionsKeepsTheCablesThatBothList) {
  const auto one_of = [&](const Link& first, const std::vector<Link>& others) {
    Candidate c = found(first, Pattern::outage, 1);
    for (const Link& other : others) c.finding.alternatives.push_back(fabric.suspect(other));
    return c;
  };
  const Link up2{"leaf1", "spine2"};
  const Link down2{"spine2", "leaf1"};
  ASSERT_EQ(refined({one_of(up, {up2, {"spine1", "leaf2"}}), one_of(down2, {down})}).size(), 1);
  EXPECT_EQ(suspects_of(kept[0].finding),
            (std::set{label(up), label(down), label(up2), label(down2)}));
}

TEST_F(Passes, MergeWindowsLetsNoOrdinaryQueueExplainAFixedDelay) {
  Candidate queue = in_window(1, found(up, Pattern::queue, 700));
  queue.queueing = Queueing::ordinary;
  queue.log_odds = 200;
  Candidate fixed = found(up, Pattern::steady_delay, 5);
  fixed.pattern = Pattern::fixed_delay;
  EXPECT_THAT(refined({queue, fixed}), ElementsAre("leaf1 → spine1: added_delay"));
}

TEST_F(Passes, DropOutageDelay) {
  EXPECT_THAT(refined({found(up, Pattern::outage, 0.7), found(up, Pattern::steady_delay, 9)}),
              ElementsAre("leaf1 → spine1: undetermined"));
}

class SoftRocePasses : public Passes {
 protected:
  SoftRocePasses() : Passes(true) {}
};

TEST_F(SoftRocePasses, DropCachedMtu) {
  const auto too_small = [&](const Link& link) {
    return found(link, Pattern::large_packet_loss, 1);
  };
  Candidate far = too_small({"leaf2", "spine2"});
  EXPECT_THAT(refined({too_small(up), too_small(down), too_small({"spine2", "leaf1"}), far}),
              ElementsAre("leaf1 → spine1: small_mtu", "leaf2 → spine2: small_mtu"));
  const std::vector<uint32_t> to_leaf1 = too_small({"spine2", "leaf1"}).flows;
  std::erase_if(far.flows, [&](uint32_t id) { return std::ranges::count(to_leaf1, id) == 0; });
  EXPECT_THAT(refined({too_small(up), too_small(down), far}),
              ElementsAre("leaf1 → spine1: small_mtu"));
}

TEST_F(Passes, ANicCachesNoMtu) {
  std::vector<Candidate> all;
  for (const Link& link : {up, down, Link{"spine2", "leaf1"}})
    all.push_back(found(link, Pattern::large_packet_loss, 1));
  EXPECT_THAT(refined(all), ElementsAre("leaf1 → spine1: small_mtu", "spine2 → leaf1: small_mtu"));
}

TEST_F(Passes, DropAgentRestarts) {
  Candidate agent = found(Suspect::of_host("gpu1"), Pattern::outage, 1);
  agent.is_agent = true;
  EXPECT_THAT(refined({agent}), IsEmpty());
  EXPECT_THAT(notes, ElementsAre(HasSubstr("The agent on gpu1 left probes unanswered")));
}

TEST(PassLog, SaysWhichPassChangedWhatAndLeavesTheVerdictAlone) {
  Fabric fabric(3, 2, 2);
  fabric.faults[{"leaf1", "spine1"}].delay_us = 20;
  const Evidence evidence = evidence_of(fabric);
  std::vector<std::string> lines;
  EXPECT_EQ(to_json_text(diagnose(evidence, fabric.topology, &lines)),
            to_json_text(diagnose(evidence, fabric.topology)));
  EXPECT_THAT(lines.at(1), HasSubstr("added #1 delay on leaf1 → spine1"));
  EXPECT_THAT(lines, Contains("join-counters: no change"));
  const auto pass = std::ranges::find(lines, "assign-causes:");
  ASSERT_NE(pass, lines.end());
  EXPECT_EQ(pass[1], "  changed #1 delay on leaf1 → spine1: cause undetermined → added_delay");
}

}  // namespace
}  // namespace graylink::synthetic
