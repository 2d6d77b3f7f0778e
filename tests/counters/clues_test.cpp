// What the counters that only hardware has add to a verdict.
#include <gmock/gmock.h>

#include "core/diagnose.hpp"

namespace graylink {
namespace {

using enum Count;
using testing::Contains;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

// Four NICs on one switch.
class Clues : public testing::Test {
 protected:
  Clues() {
    const NodeId leaf = fabric.add_node({.kind = Node::Kind::network_switch, .name = "leaf1"});
    for (const std::string host : {"gpu1", "gpu2", "gpu3", "gpu4"}) {
      fabric.add_cable({fabric.add_node({.name = host + "/nic0", .host = host})}, {leaf});
      nics.push_back({.t = 10,
                      .interval_s = 10,
                      .node = host + "/nic0",
                      .counts = {{rx_packets, 1'000'000}, {crc_errors, 0}},
                      .pcie = PcieLink{32, 16}});
    }
  }

  Verdict verdict() const {
    Evidence evidence;
    for (const PortRecord& nic : nics) evidence.add(nic);
    return diagnose(evidence, fabric);
  }

  Topology fabric;
  std::vector<PortRecord> nics;
};

TEST_F(Clues, APcieLinkAtItsCardsBestIsNotSlow) {
  nics[0].pcie = nics[0].max_pcie = PcieLink{32, 8};
  EXPECT_THAT(verdict().findings, IsEmpty());
  nics[0].max_pcie = PcieLink{32, 16};
  EXPECT_EQ(verdict().findings.at(0).cause, Cause::reduced_rate);
}

TEST_F(Clues, DamageFromFurtherUpIsANoteUntilACableIsNamed) {
  nics[0].counts[icrc_errors] = 40;
  nics[1].counts[icrc_errors] = 2;
  nics[2].counts[remote_errors] = 900;
  EXPECT_THAT(verdict().findings, IsEmpty());
  EXPECT_THAT(verdict().notes,
              Contains(StartsWith("gpu1/nic0 counted 40 packets with a bad ICRC")));
  EXPECT_THAT(verdict().notes,
              Contains(StartsWith("gpu3/nic0 counted 900 frames that an earlier")));

  nics[3].counts[crc_errors] = 900;
  EXPECT_EQ(verdict().findings.at(0).cause, Cause::corruption);
  EXPECT_THAT(verdict().notes, Not(Contains(StartsWith("gpu3/nic0 counted"))));
}

}  // namespace
}  // namespace graylink
