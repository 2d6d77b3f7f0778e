// The queues of a job that runs in steps, beside those that are trouble.
#include <gmock/gmock.h>

#include "core/monitor.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Queues : public testing::Test {
 protected:
  struct Queue {
    Link link;
    double share = 1;  // of the packets
    double us = 0;
    int from_second = 0;
    int until_second = 30;
    bool is_paused = false;  // so that it hardly moves within a second
  };

  static bool crosses(const Observation& o, const Link& link) {
    const auto has_it = [&](const std::string& from, const Path& path, const std::string& to) {
      std::string previous = from;
      for (const Hop& hop : path) {
        if (Link{std::exchange(previous, hop.name), hop.name} == link) return true;
      }
      return Link{previous, to} == link;
    };
    return has_it(o.src, *o.path, o.dst) || has_it(o.dst, *o.return_path, o.src);
  }

  void wait_in(const Queue& queue, Observation& o) {
    std::lognormal_distribution<double> length(0, 0.25);
    const double held = length(random);
    for (double& us : o.rtt_us) {
      if (std::bernoulli_distribution(queue.share)(random))
        us += queue.us * (queue.is_paused ? held : length(random));
    }
  }

  std::vector<Observation> probe(int second) {
    fabric.probes = 3;
    std::vector<Observation> observations = fabric.probe();
    for (Observation& o : observations) {
      o.t = 1001 + second;
      o.interval_s = 1;
      for (const Queue& queue : queues) {
        if (second >= queue.from_second && second < queue.until_second && crosses(o, queue.link))
          wait_in(queue, o);
      }
    }
    return observations;
  }

  static std::string line_of(const Finding& finding) {
    return finding.suspect.label() + ": " + std::string(name_of(finding.cause));
  }

  std::vector<std::string> findings() {
    std::vector<Observation> all;
    for (int second = 0; second < 30; ++second)
      std::ranges::move(probe(second), std::back_inserter(all));
    verdict = fabric.diagnose(all);
    std::vector<std::string> lines;
    std::ranges::transform(verdict.findings, std::back_inserter(lines), line_of);
    return lines;
  }

  std::vector<std::string> opened_within(int seconds) {
    Monitor monitor(fabric.topology);
    std::vector<std::string> lines;
    for (int second = 0; second < seconds; ++second) {
      for (const Observation& o : probe(second)) monitor.add(o, second);
      Monitor::Update update = monitor.update(second);
      std::ranges::transform(update.opened, std::back_inserter(lines), line_of);
      verdict = std::move(update.verdict);
      cables = monitor.history();
    }
    return lines;
  }

  Fabric fabric{4, 4, 3};
  Link up{"leaf1", "spine1"};
  std::vector<Queue> queues;
  Verdict verdict;
  std::vector<CableHistory> cables;
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed)
};

// The test of the pass drop-ordinary-queues.
TEST_F(Queues, ThatFewPacketsMeetAreANote) {
  queues = {{up, 0.11, 750}};
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_EQ(verdict.status, Status::healthy);
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("Queues come and go at leaf1 → spine1")));
}

TEST_F(Queues, ThatAreVeryDeepAreAFindingHoweverFewMeetThem) {
  queues = {{up, 0.08, 5000}};
  EXPECT_THAT(findings(), ElementsAre("leaf1 → spine1: congestion"));
}

TEST_F(Queues, MustStandOutFromThoseOfTheWholeFabric) {
  queues = {{up, 0.35, 230}};
  EXPECT_THAT(findings(), ElementsAre("leaf1 → spine1: congestion"));
  for (const Link& link : fabric.switch_links()) queues.push_back({link, 0.07, 12});
  EXPECT_THAT(findings(), IsEmpty());
  queues.front() = {up, 0.95, 60};
  EXPECT_THAT(findings(), ElementsAre("leaf1 → spine1: congestion"));
}

TEST_F(Queues, ThatStandLittleLongerThanOthersAreANote) {
  queues = {{up, 0.35, 230}};
  for (const Link& link : fabric.switch_links()) queues.push_back({link, 0.02, 12});
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("Queues come and go at leaf1 → spine1")));
}

TEST_F(Queues, ThatPausesHoldStillAreNoAddedDelay) {
  queues = {{.link = up, .us = 400, .from_second = 7, .until_second = 20, .is_paused = true}};
  EXPECT_THAT(findings(), ElementsAre("leaf1 → spine1: congestion"));
}

TEST_F(Queues, HideNoFixedDelayOnTheirLink) {
  fabric.faults[up].delay_us = 2;
  queues = {{up, 0.1, 700}, {{"spine1", "leaf2"}, 0.1, 700}};
  EXPECT_THAT(findings(), Contains("leaf1 → spine1: added_delay"));
}

TEST_F(Queues, AreWatchedForAStepBeforeAMonitorOpensAFinding) {
  queues = {{up, 0.95, 400}};
  EXPECT_THAT(opened_within(6), IsEmpty());
  EXPECT_THAT(opened_within(13), ElementsAre("leaf1 → spine1: congestion"));
}

TEST_F(Queues, InAMonitorsFirstSecondAreNotLearnedAsLength) {
  for (const Link& link : fabric.switch_links()) {
    const bool is_fuller = link.first == "spine2" || link.second == "spine2";
    queues.push_back({.link = link, .us = is_fuller ? 9.0 : 6.0, .until_second = 2});
  }
  EXPECT_THAT(opened_within(4), IsEmpty());
  for (const CableHistory& cable : cables) EXPECT_LT(std::abs(cable.small_us), 0.5) << cable.cable;
}

TEST_F(Queues, ThatMostOfAMonitorsFirstProbesMeetLeaveNoDelayBehind) {
  for (const Link& link : fabric.switch_links()) {
    const bool is_fuller = link.first == "spine2" || link.second == "spine2";
    queues.push_back({.link = link, .share = 0.6, .us = is_fuller ? 7.5 : 3.0, .until_second = 2});
  }
  EXPECT_THAT(opened_within(4), IsEmpty());
}

TEST_F(Queues, CastNoDoubtOnTracedPaths) {
  const std::vector<Link> links = fabric.switch_links();
  for (size_t i = 0; i < links.size(); i += 3)
    queues.push_back({.link = links[i], .us = 400, .is_paused = true});
  opened_within(4);
  EXPECT_THAT(verdict.notes, testing::Not(Contains(HasSubstr("spraying"))));
}

}  // namespace
}  // namespace graylink::synthetic
