// Checks the simulator's records against its own truth by plain arithmetic, never by the core.
#include "sim/simulation.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <gtest/gtest.h>

#include "core/records/record_json.hpp"
#include "core/util/statistics.hpp"
#include "sim/baselines.hpp"
#include "sim/score.hpp"

namespace graylink::sim {
namespace {

Scenario scenario_with(const std::vector<std::string>& faults, uint64_t seed = 1) {
  Scenario scenario{.fabric = {.shape = "leaf-spine:4x2", .background_loss = 0}, .seed = seed};
  for (const std::string& fault : faults) scenario.faults.push_back(parse_fault(fault));
  return scenario;
}

struct Sum {
  double sent = 0;
  double lost = 0;
  double lost_forward = 0;
  std::vector<double> rtt_us;
};

// A whole run, with the observations sorted by whether they crossed the first fault's link.
struct Recording {
  explicit Recording(const Scenario& scenario) : simulation(scenario) {
    simulation.run([&](const Record& record, size_t flow) {
      if (const auto* port = std::get_if<PortRecord>(&record)) ports.push_back(*port);
      if (const auto* host = std::get_if<AbsenceRecord>(&record)) absent.push_back(host->name);
      if (flow != Simulation::kNoFlow) lines.emplace_back(flow, std::get<Observation>(record));
    });
    truth = simulation.truth();
  }

  template <class Chosen>
  Sum sum(Chosen chosen) const {
    Sum sum;
    for (const auto& [flow, line] : lines) {
      if (!chosen(simulation.flows()[flow], line)) continue;
      sum.sent += static_cast<double>(line.sent);
      sum.lost += static_cast<double>(line.lost);
      sum.lost_forward += static_cast<double>(line.lost_forward.value_or(0));
      sum.rtt_us.insert(sum.rtt_us.end(), line.rtt_us.begin(), line.rtt_us.end());
    }
    return sum;
  }

  LinkId link() const { return truth.at(0).places.at(0).id; }
  bool goes_over(const Flow& flow) const { return std::ranges::count(flow.out.taken, link()) > 0; }
  bool crosses(const Flow& flow) const {
    return goes_over(flow) || (flow.back && std::ranges::count(flow.back->taken, link()) > 0);
  }

  // Summed over the port that a link leaves by.
  uint64_t count(LinkId from, Count what) const {
    const Port& end = simulation.fabric().topology.from(from);
    uint64_t total = 0;
    for (const PortRecord& port : ports) {
      if (port.node == simulation.fabric().name(end.node) && port.port == end.name) {
        total += port.counts.at(what);
      }
    }
    return total;
  }

  Simulation simulation;
  std::vector<std::pair<size_t, Observation>> lines;
  std::vector<PortRecord> ports;
  std::vector<std::string> absent;
  Truth truth;
};

TEST(Rng, BinomialsHaveTheRightMeanAndVariance) {
  Rng rng(1, Stream::wire);
  constexpr int kDraws = 20'000;
  for (const auto& [n, p] : {std::pair{5, 0.01}, {40, 0.3}, {40, 0.9}, {10'000, 0.2}}) {
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < kDraws; ++i) {
      const double off = static_cast<double>(rng.binomial(n, p)) - n * p;
      sum += off;
      squares += off * off;
    }
    const double variance = n * p * (1 - p);
    EXPECT_NEAR(sum / kDraws, 0, 4 * std::sqrt(variance / kDraws)) << n << " " << p;
    EXPECT_NEAR(squares / kDraws, variance, 0.12 * variance) << n << " " << p;
  }
  EXPECT_EQ(rng.binomial(7, 0), 0);
  EXPECT_EQ(rng.binomial(7, 1), 7);
}

TEST(Fabrics, HaveTheirTextbookSizes) {
  for (const auto& [shape, nics, switches, cables] : {std::tuple{"leaf-spine:4x2", 16, 6, 24},
                                                      {"rails:512", 512, 32, 768},
                                                      {"fat-tree:10", 250, 125, 750}}) {
    const Fabric fabric = build_fabric({.shape = shape}, 1);
    EXPECT_EQ(fabric.nics.size(), nics) << shape;
    EXPECT_EQ(fabric.switches.size(), switches) << shape;
    EXPECT_EQ(fabric.topology.link_count(), 2 * cables) << shape;
  }
  EXPECT_EQ(build_fabric({.parallel = 3}, 1).topology.link_count(), 2 * (16 + 3 * 8));
}

TEST(Forwarding, HashesAsEvenlyAsItSpraysAndAvoidsDeadCables) {
  const Fabric fabric = build_fabric({.shape = "fat-tree:6", .missing = 0.3}, 2);
  ASSERT_FALSE(std::ranges::all_of(fabric.lines, &Line::plugged));
  const Forwarding forwarding(fabric);
  const NodeId src = fabric.nics.front();
  const NodeId dst = fabric.nics.back();
  constexpr int kTuples = 2000;
  std::map<LinkId, double> shares;
  for (int tuple = 0; tuple < kTuples; ++tuple) {
    NodeId at = src;
    for (const LinkId link : forwarding.route(src, dst, tuple)) {
      ASSERT_TRUE(fabric.from(link) == at && fabric.lines[link].plugged);
      at = fabric.to(link);
      shares[link] += 1.0 / kTuples;
    }
    ASSERT_EQ(at, dst);
  }
  const auto spread = forwarding.spread(src, dst);
  EXPECT_EQ(spread.size(), shares.size());
  for (const auto& [link, share] : spread) EXPECT_NEAR(shares[link], share, 0.04);
}

TEST(Simulation, RepeatsForOneSeedOnly) {
  const auto text = [](uint64_t seed) {
    Scenario scenario = scenario_with({"burst", "incast"}, seed);
    scenario.seconds = 1;
    std::string lines;
    Simulation(scenario).run([&](const Record& record, size_t) { lines += to_line(record); });
    return lines;
  };
  EXPECT_TRUE(text(1) == text(1));
  EXPECT_FALSE(text(1) == text(2));
}

TEST(Simulation, ProbesKeepToTheirRateAndTakeAHardwareTime) {
  const Recording run(scenario_with({}));
  const Sum all = run.sum([](const Flow&, const Observation&) { return true; });
  EXPECT_NEAR(2 * all.sent / 16 / 30, 150, 1);
  EXPECT_EQ(all.lost, 0);
  const Sum far =
      run.sum([](const Flow& f, const Observation&) { return f.out.taken.size() == 4; });
  EXPECT_NEAR(median(far.rtt_us), 8, 2.5) << "six switches";
  EXPECT_GT(std::ranges::max(far.rtt_us), 3 * median(far.rtt_us)) << "a heavy tail";
}

TEST(Simulation, LossFallsOnItsLinkInItsTimeAtItsRate) {
  const Recording run(scenario_with({"loss:20%@10s-20s"}));
  const auto during = [&](const Observation& line) {
    const double since = line.t.value_or(0) - run.lines.front().second.t.value_or(0);
    return since > 9.5 && since < 19.5;
  };
  const Sum hit =
      run.sum([&](auto& flow, auto& line) { return run.crosses(flow) && during(line); });
  const Sum out = run.sum([&](auto& flow, auto&) { return run.goes_over(flow); });
  const Sum all = run.sum([](auto&, auto&) { return true; });
  EXPECT_NEAR(hit.lost / hit.sent, 0.2, 0.04);
  EXPECT_EQ(hit.lost, all.lost);
  EXPECT_EQ(out.lost_forward, all.lost_forward);
  EXPECT_NEAR(run.truth[0].expected_losses, 0.2 * hit.sent, 0.01);
}

TEST(Simulation, SomeFaultsDependOnSize) {
  const Recording clean(scenario_with({}));
  const auto change = [&](const std::string& fault, uint32_t size) {
    const Recording run(scenario_with({fault}));
    const auto chosen = [&](const Flow& flow, const Observation& line) {
      return run.crosses(flow) && line.size == size;
    };
    const Sum sum = run.sum(chosen);
    return std::pair{std::ranges::min(sum.rtt_us) - std::ranges::min(clean.sum(chosen).rtt_us),
                     sum.lost / sum.sent};
  };
  EXPECT_NEAR(change("delay:5us", 64).first, 5, 0.1);
  EXPECT_NEAR(change("delay:5us", 4096).first, 5, 0.1);
  EXPECT_LT(change("rate:10gbit", 64).first, 0.3);
  EXPECT_GT(change("rate:10gbit", 4096).first, 3.2);
  EXPECT_EQ(change("large-loss:30%", 64).second, 0);
  EXPECT_NEAR(change("large-loss:30%", 4096).second, 0.3, 0.04);
  EXPECT_LT(change("corruption:30%", 64).second, 0.03);
}

TEST(Simulation, ABlackHoleTakesAllOfSomeFlowsAndNoneOfTheRest) {
  const Recording run(scenario_with({"black-hole:50%"}));
  std::set<bool> fates;
  for (const auto& [flow, line] : run.lines) {
    EXPECT_TRUE(line.lost == 0 || line.lost == line.sent);
    EXPECT_EQ(line.lost_forward, 0) << "no reply tells the direction";
    if (run.crosses(run.simulation.flows()[flow])) fates.insert(line.lost > 0);
  }
  EXPECT_EQ(fates.size(), 2);
}

TEST(Simulation, TheFloorIsTwoMicrosecondsOrTenLosses) {
  for (const auto& [fault, above] : {std::pair{"delay:2us", true},
                                     {"delay:1.9us", false},
                                     {"loss:2%", true},
                                     {"loss:0.01%", false},
                                     {"rate:50gbit", false}}) {
    EXPECT_EQ(Recording(scenario_with({fault})).truth[0].above_floor, above) << fault;
  }
}

TEST(Simulation, TellsAsMuchOfThePathsAsAsked) {
  const auto told = [](Paths paths) {
    const Simulation simulation({.fabric = {.shape = "leaf-spine:16x8"}, .paths = paths});
    Ratio known;
    Ratio wrong;
    for (const Flow& flow : simulation.flows()) {
      if (flow.out.taken.size() < 4) continue;
      known.add(!flow.out.told.empty());
      wrong.add(!flow.out.told.empty() && flow.out.told != flow.out.taken);
    }
    return std::pair{known.value(), wrong.value()};
  };
  EXPECT_EQ(told(Paths::exact), std::pair(1.0, 0.0));
  EXPECT_EQ(told(Paths::none), std::pair(0.0, 0.0));
  EXPECT_NEAR(told(Paths::half).first, 0.5, 0.07);
  EXPECT_NEAR(told(Paths::stale).second, 0.05, 0.03);
}

TEST(Simulation, PassiveFlowsAreShortAndHeavyTailed) {
  const Recording run({.packets_per_second = 0, .passive_flows = 5000});
  std::vector<double> sizes;
  sizes.reserve(run.lines.size());
  for (const auto& [flow, line] : run.lines) sizes.push_back(static_cast<double>(line.sent));
  EXPECT_EQ(sizes.size(), 5000);
  EXPECT_EQ(median(sizes), 13);
  EXPECT_GT(std::ranges::max(sizes), 3000);
}

TEST(Simulation, ADeadAgentFallsSilentAndAnswersNothing) {
  const Recording run(scenario_with({"dead-agent@10s"}));
  const NodeId nic = run.truth[0].places[1].id;
  const Sum to = run.sum([&](auto& f, auto&) { return f.out.dst == nic && f.out.src != nic; });
  EXPECT_NEAR(to.lost / to.sent, 2.0 / 3, 0.01);
  EXPECT_NEAR(run.sum([&](auto& f, auto&) { return f.out.src == nic; }).sent, 750, 12);
  EXPECT_EQ(run.absent, std::vector{run.truth[0].places[0].name});
}

Recording counted(const std::string& fault) {
  Scenario scenario = scenario_with({fault});
  scenario.counters = true;
  scenario.seconds = 10;
  return Recording(scenario);
}

TEST(Counters, RiseWhereRealOnesWould) {
  const Recording damaged = counted("corruption:1%");
  EXPECT_GT(damaged.count(reverse(damaged.link()), Count::crc_errors), 1000);
  EXPECT_LT(damaged.count(damaged.link(), Count::crc_errors), 3);

  const Recording silent = counted("loss:1%");
  EXPECT_LT(silent.count(reverse(silent.link()), Count::crc_errors), 3);

  const Recording flapping = counted("flap");
  EXPECT_GT(flapping.count(flapping.link(), Count::link_downs), 0);
  EXPECT_GT(flapping.count(reverse(flapping.link()), Count::link_downs), 0);

  const Recording incast = counted("incast:200us");
  EXPECT_GT(incast.count(reverse(incast.link()), Count::ecn_marks),
            10 * silent.count(reverse(incast.link()), Count::ecn_marks));

  const Recording storm = counted("pause-storm");
  const LinkId uplink = storm.simulation.fabric().uplink(storm.truth[0].places[0].id);
  EXPECT_GT(storm.count(uplink, Count::pause_sent_us), 1'000'000);
  EXPECT_GT(storm.count(reverse(uplink), Count::pauses_received), 10'000);
}

TEST(Baselines, FindOneGrossFault) {
  for (const char* fault : {"delay:50us", "loss:5%"}) {
    Scenario scenario = scenario_with({fault}, 3);
    scenario.fabric.shape = "leaf-spine:8x4";
    scenario.timed = false;
    const Recording run(scenario);
    Baselines baselines(run.simulation.fabric().topology, run.simulation.flows());
    for (const auto& [flow, line] : run.lines) baselines.add(flow, line);
    EXPECT_EQ(score(baselines.threshold(), run.truth).exact.recall.hits, 1) << fault;
    EXPECT_EQ(score(baselines.voting(), run.truth).exact.f1(), 1) << fault;
  }
}

}  // namespace
}  // namespace graylink::sim
