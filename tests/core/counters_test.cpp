// Counters as evidence: alone, and beside probes.
#include <gmock/gmock.h>

#include "core/records/record_json.hpp"
#include "core/util/json_reader.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

using enum Count;

class Counters : public testing::Test {
 protected:
  Counters() {
    Topology named;
    for (const Node& node : fabric.topology.nodes()) named.add_node(node);
    for (LinkId link = 0; link < fabric.topology.link_count(); link += 2) {
      const NodeId a = fabric.topology.from(link).node;
      const NodeId b = fabric.topology.to(link).node;
      named.add_cable({a, "to-" + named.node(b).name}, {b, "to-" + named.node(a).name});
    }
    fabric.topology = named;
    for (uint32_t nic = 0; nic < 6; ++nic) {
      ports.push_back({.t = 10,
                       .interval_s = 10,
                       .node = Fabric::nic(nic),
                       .model = "cx7",
                       .up = true,
                       .rate_gbps = 400,
                       .pcie = PcieLink{32, 16}});
      ports.back().counts = {{tx_packets, 1'000'000}, {rx_packets, 1'000'000}, {crc_errors, 0},
                             {gaps_seen, 0},          {naks_received, 0},      {link_downs, 0}};
    }
  }

  PortRecord& gpu(int number) { return ports.at(number - 1); }

  PortRecord& switch_port(const std::string& name, const std::string& peer) {
    ports.push_back({.t = 10,
                     .interval_s = 10,
                     .kind = Node::Kind::network_switch,
                     .node = name,
                     .port = "to-" + peer});
    ports.back().counts = {{rx_packets, 1'000'000}, {crc_errors, 0}};
    return ports.back();
  }

  // "leaf1 → gpu1/nic0 +1: down, flap" for each finding, with the number of its alternatives.
  std::string findings(const std::vector<Observation>& probes = {}) {
    verdict = fabric.diagnose(probes, ports);
    std::string text;
    for (const Finding& f : verdict.findings) {
      text += (text.empty() ? "" : "; ") + f.suspect.label();
      if (!f.alternatives.empty()) text += " +" + std::to_string(f.alternatives.size());
      text.append(": ").append(name_of(f.symptom)).append(", ").append(name_of(f.cause));
      EXPECT_FALSE(f.next_steps.empty());
    }
    return text;
  }

  Fabric fabric{3, 2, 2};
  std::vector<PortRecord> ports;
  Verdict verdict;
};

TEST_F(Counters, OrdinaryEventsAreNoFault) {
  gpu(1).counts.insert(
      {{rnr, 5000}, {ecn_marks, 3000}, {cnp_sent, 900}, {pauses_sent, 40}, {duplicates, 100}});
  gpu(2).counts.insert({{fec_corrected_bits, 400'000}, {rx_bits, 4'000'000'000'000}});
  gpu(3).counts[crc_errors] = 1;
  gpu(4).counts[link_downs] = 1;
  EXPECT_EQ(findings(), "");
  EXPECT_THAT(verdict.reason,
              testing::EndsWith("only 12 of the 24 links between the NICs were observed"));
  EXPECT_EQ(verdict.unobserved.size(), 12) << "no counter speaks for the links between switches";
}

TEST_F(Counters, DamageNamesTheLinkThatItArrivesBy) {
  gpu(3).counts[crc_errors] = 2000;
  gpu(3).counts[link_downs] = 1;
  switch_port("spine1", "leaf3").counts[symbol_errors] = 50;
  EXPECT_EQ(findings(), "leaf2 → gpu3/nic0: loss, corruption; leaf3 → spine1: errors, corruption");
  EXPECT_NEAR(*verdict.findings[0].loss_rate, 0.002, 1e-4);
}

TEST_F(Counters, FramesThatASwitchPassesOnDamagedBlameOnlyTheFirstLink) {
  switch_port("leaf2", "spine1").counts[crc_errors] = 900;
  gpu(3).counts[crc_errors] = 500;
  gpu(4).counts[crc_errors] = 400;
  EXPECT_EQ(findings(), "spine1 → leaf2: loss, corruption");
}

TEST_F(Counters, CrcErrorsAreAShareOfAllFramesAndNotOfRdmasAlone) {
  gpu(1).counts = {{rx_packets, 2000}, {crc_errors, 5}, {rx_frames, 400'000'000}};
  EXPECT_EQ(findings(), "");
  gpu(1).counts.erase(rx_frames);
  EXPECT_EQ(findings(), "leaf1 → gpu1/nic0: loss, corruption");
}

TEST_F(Counters, FecIsAFaultBeyondItsLimitOrWhenItRisesTowardIt) {
  constexpr uint64_t kBits = 4'000'000'000'000;
  gpu(1).counts.insert({{fec_corrected_blocks, 600'000'000}, {rx_bits, kBits}});
  gpu(3).counts.insert({{fec_corrected_bits, 400'000'000}, {rx_bits, kBits}});  // 802.3 allows it
  for (const auto& [host, bits] : {std::pair{2, 200'000'000}, {4, 8'000'000}}) {
    gpu(host).counts.insert({{fec_corrected_bits, 40'000}, {rx_bits, kBits}});
    PortRecord later = gpu(host);
    later.t = 20;
    later.counts[fec_corrected_bits] = bits;
    ports.push_back(later);
  }
  EXPECT_EQ(findings(),
            "leaf1 → gpu1/nic0: errors, corruption; leaf1 → gpu2/nic0: errors, corruption");
}

TEST_F(Counters, ALonePortOrPcieLinkBelowItsSiblingsIsSlow) {
  gpu(2).rate_gbps = 200;
  gpu(5).pcie = PcieLink{32, 8};
  EXPECT_EQ(findings(),
            "leaf1 → gpu2/nic0 +1: rate, reduced_rate; NIC gpu5/nic0: rate, reduced_rate");
  gpu(1).rate_gbps = 200;
  gpu(6).pcie = gpu(5).pcie;
  EXPECT_EQ(findings(), "") << "a third of the hosts are of another kind";
}

TEST_F(Counters, AFlapSeenFromBothEndsIsOneFinding) {
  gpu(6).counts[link_downs] = 3;
  switch_port("leaf3", "gpu6/nic0").counts[link_downs] = 3;
  EXPECT_EQ(findings(), "leaf3 → gpu6/nic0 +1: down, flap");
}

TEST_F(Counters, ALowRateSeenFromBothEndsIsOneFinding) {
  for (const char* leaf : {"leaf1", "leaf2", "leaf3"}) {
    for (const char* spine : {"spine1", "spine2"}) {
      const double rate = ports.size() == 6 ? 100 : 400;
      switch_port(leaf, spine).rate_gbps = rate;
      switch_port(spine, leaf).rate_gbps = rate;
    }
  }
  EXPECT_THAT(findings(), testing::MatchesRegex("[^;]*spine1[^;]* \\+1: rate, reduced_rate"));
}

TEST_F(Counters, LightIsJudgedByTheModulesOwnLimits) {
  gpu(1).rx_light = Light{-23.6, -28, -8};
  gpu(2).rx_light = Light{-12, -10, 4};
  gpu(3).tx_light = Light{Light::kDarkDbm, -8, 4};
  EXPECT_EQ(findings(),
            "leaf1 → gpu2/nic0: light, corruption; gpu3/nic0 → leaf2: light, corruption");
}

TEST_F(Counters, GapsAndNaksTogetherPlaceALossOnAHostsCable) {
  gpu(3).counts[gaps_seen] = 9000;
  for (const int sender : {1, 4, 5}) gpu(sender).counts[naks_received] = 3000;
  EXPECT_EQ(findings(), "leaf2 → gpu3/nic0: loss, silent_drop");
  for (PortRecord& port : ports) std::swap(port.counts[gaps_seen], port.counts[naks_received]);
  EXPECT_EQ(findings(), "gpu3/nic0 → leaf2: loss, undetermined")
      << "the leaf's counters are unknown";
}

TEST_F(Counters, GapsWhereProbesOnlyWaitAreAQueueThatOverflows) {
  fabric.faults[{"leaf2", "gpu3/nic0"}].delay_us = 80;
  const std::vector<Observation> probes = fabric.probe();
  EXPECT_THAT(findings(probes), testing::EndsWith(": delay, added_delay"));
  gpu(3).counts[gaps_seen] = 9000;
  for (const int sender : {1, 4, 5}) gpu(sender).counts[naks_received] = 3000;
  EXPECT_THAT(findings(probes), testing::EndsWith(": delay, congestion"));
  EXPECT_EQ(verdict.findings.size(), 1);
}

TEST_F(Counters, GapsWhereProbesWaitNowAndThenAreAQueueUnlessProbesAreLostToo) {
  gpu(3).counts[gaps_seen] = 9000;
  for (const int sender : {1, 4}) gpu(sender).counts[naks_received] = 4500;
  std::vector<Observation> probes = fabric.probe();
  for (Observation& o : probes) o.clock = Observation::Clock::software;
  EXPECT_EQ(findings(probes), "") << "no probe is lost, so the gaps may be reordering";
  EXPECT_THAT(verdict.reason, testing::StartsWith("NICs counted 9,000 sequence gaps"));

  const auto is_over_it = [](const Observation& o) {
    return (o.src == "gpu3/nic0") != (o.dst == "gpu3/nic0");
  };
  for (Observation& o : probes) {
    for (size_t i = 0; is_over_it(o) && i < o.rtt_us.size(); i += 4) o.rtt_us[i] += 100;
  }
  EXPECT_EQ(findings(probes), "leaf2 → gpu3/nic0: loss, congestion");
  std::swap(gpu(4).counts[naks_received], gpu(5).counts[naks_received]);
  ASSERT_THAT(findings(probes), testing::EndsWith(": loss, congestion"));
  EXPECT_FALSE(suspects_of(verdict.findings[0]).contains("switch leaf2"));

  for (int left = 2; Observation & o : probes) {
    if (is_over_it(o) && o.size > 64U && left-- > 0) o.lost = 1;
  }
  EXPECT_THAT(findings(probes), testing::EndsWith(": loss, silent_drop"));
}

TEST_F(Counters, GapsWithoutTheirSendersBlameNothing) {
  gpu(3).counts[gaps_seen] = 9000;
  EXPECT_EQ(findings(), "");
  EXPECT_NE(verdict.notes.back().find("sequence gaps"), std::string::npos);
}

TEST_F(Counters, TheyDecideTheCauseOfALossThatProbesSee) {
  fabric.faults[{"leaf1", "spine2"}].loss = 0.05;
  const std::vector<Observation> probes = fabric.probe();
  EXPECT_EQ(findings(probes), "leaf1 → spine2: loss, undetermined");
  switch_port("spine2", "leaf1");
  EXPECT_EQ(findings(probes), "leaf1 → spine2: loss, silent_drop");
  switch_port("leaf1", "spine2").counts[tx_discards] = 5;
  EXPECT_EQ(findings(probes), "leaf1 → spine2: loss, silent_drop") << "they explain too little";
  switch_port("leaf1", "spine2").counts[tx_discards] = 50'000;
  EXPECT_EQ(findings(probes), "leaf1 → spine2: loss, congestion");
  switch_port("spine2", "leaf1").counts[crc_errors] = 50'000;
  EXPECT_EQ(findings(probes), "leaf1 → spine2: loss, corruption");
}

TEST_F(Counters, ASteadyDelayAtAPortThatIsFullOrPausedIsCongestion) {
  fabric.faults[{"leaf1", "spine1"}].delay_us = 20;
  const std::vector<Observation> probes = fabric.probe();
  PortRecord& sender = switch_port("leaf1", "spine1");
  sender.rate_gbps = 400;
  sender.counts[tx_bytes] = 100'000'000'000;
  EXPECT_EQ(findings(probes), "leaf1 → spine1: delay, added_delay");
  sender.counts[tx_bytes] = 490'000'000'000;
  EXPECT_EQ(findings(probes), "leaf1 → spine1: delay, congestion");
  sender.counts[tx_bytes] = 100'000'000'000;
  sender.counts[pause_received_us] = 3'000'000;
  EXPECT_EQ(findings(probes), "leaf1 → spine1: delay, congestion");
}

TEST_F(Counters, TheyGiveRoundTripsADirection) {
  fabric.faults[{"leaf2", "gpu3/nic0"}].loss = 0.05;
  fabric.tells_direction = false;
  const std::vector<Observation> probes = fabric.probe();
  EXPECT_EQ(fabric.diagnose(probes).findings.at(0).alternatives.size(), 1);
  gpu(3).counts[crc_errors] = 50'000;
  EXPECT_EQ(findings(probes), "leaf2 → gpu3/nic0: loss, corruption");
}

TEST_F(Counters, APauseStormIsItsRootAndNotItsVictims) {
  fabric.faults = {{{"spine1", "leaf2"}, {.delay_us = 80}},
                   {{"leaf2", "gpu3/nic0"}, {.delay_us = 200}}};
  gpu(3).counts[pause_sent_us] = 9'000'000;
  gpu(1).counts[pause_received_us] = 3'000'000;
  EXPECT_EQ(findings(fabric.probe()), "NIC gpu3/nic0: pause, pause_storm");
}

TEST_F(Counters, AQueueAtTheEdgeOfAStormIsItsVictimToo) {
  fabric.faults[{"leaf1", "spine1"}].delay_us = 20;
  std::vector<Observation> probes = fabric.probe();
  // By NICs' clocks, so steady a delay is no queue.
  for (Observation& probe : probes) probe.clock = Observation::Clock::software;
  gpu(3).counts[pause_sent_us] = 9'000'000;
  auto& edge = switch_port("leaf1", "spine1").counts;
  edge[pause_received_us] = 200'000;
  EXPECT_THAT(findings(probes), testing::HasSubstr("leaf1 → spine1: delay, added_delay"));
  edge[tx_packets] = 1'000'000;
  edge[ecn_marks] = 50'000;
  EXPECT_EQ(findings(probes), "NIC gpu3/nic0: pause, pause_storm");
  edge[pause_received_us] = 5'000;
  EXPECT_THAT(findings(probes), testing::HasSubstr("leaf1 → spine1: delay, congestion"));
}

TEST_F(Counters, AFailingDriverTakesTheBlameForItsLoss) {
  fabric.faults[{"leaf2", "gpu3/nic0"}].loss = 0.05;
  gpu(3).counts[driver_errors] = 12;
  EXPECT_EQ(findings(fabric.probe()), "NIC gpu3/nic0: errors, driver");
}

TEST_F(Counters, WithoutATopologyTheyStillTellTheDirection) {
  fabric.topology = {};
  gpu(3).counts[crc_errors] = 2000;
  EXPECT_EQ(findings(), "(unmapped) → gpu3/nic0: loss, corruption");
}

TEST_F(Counters, RecordsSurviveBeingWrittenAndRead) {
  gpu(1).others = {{"rx queue 0.drops", 7}};
  gpu(1).rx_light = Light{-3, -10, {}};
  switch_port("leaf1", "spine2");
  JsonParser parser;
  for (const PortRecord& port : ports)
    EXPECT_EQ(std::get<PortRecord>(read_record(parser.parse(to_line(port)))), port);
}

}  // namespace
}  // namespace graylink::synthetic
