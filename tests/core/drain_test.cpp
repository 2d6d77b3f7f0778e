// What a drain would leave, and the verdict on one cable.
#include "core/report/drain.hpp"

#include <gmock/gmock.h>

#include "core/report/link_verdict.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink {
namespace {

using testing::HasSubstr;

std::string first_step(const Verdict& verdict, const std::string& from, const std::string& to) {
  for (const Finding& finding : verdict.findings) {
    if (finding.suspect.from == from && finding.suspect.to == to) return finding.next_steps.at(0);
  }
  return "no such finding";
}

TEST(DrainAdvice, SaysWhatIsLeft) {
  synthetic::Fabric fabric(4, 8, 2);
  fabric.faults[{"leaf3", "spine2"}] = {.loss = 0.2};
  EXPECT_THAT(first_step(fabric.check(), "leaf3", "spine2"),
              testing::AllOf(HasSubstr("Drain the link"), HasSubstr("leaf3 keeps 7 of 8 uplinks")));
}

TEST(DrainAdvice, NeverTakesALeafsLastUplink) {
  synthetic::Fabric fabric(4, 2, 3);
  fabric.faults[{"leaf3", "spine1"}] = {.loss = 0.3};
  fabric.faults[{"spine2", "leaf3"}] = {.loss = 0.1};
  const Verdict verdict = fabric.check();
  EXPECT_THAT(first_step(verdict, "leaf3", "spine1"), HasSubstr("leaf3 keeps 1 of 2 uplinks"));
  EXPECT_THAT(first_step(verdict, "spine2", "leaf3"),
              testing::AllOf(HasSubstr("Do not drain"), HasSubstr("cuts off 3 hosts")));
}

// Each leaf keeps an uplink, but no longer to the same spine.
TEST(DrainAdvice, SeesTwoLeavesLoseTheirCommonSpine) {
  const synthetic::Fabric fabric(3, 2, 2);
  const Router router(fabric.topology);
  Redundancy redundancy(fabric.topology, router);
  const auto without = [&](const char* leaf, const char* spine) {
    return redundancy.without(std::array{fabric.suspect({leaf, spine}).id}, true).hosts_cut_off;
  };
  redundancy.take_out(fabric.suspect({"leaf1", "spine1"}).id);
  EXPECT_EQ(without("leaf2", "spine1"), 0);
  EXPECT_EQ(without("leaf2", "spine2"), 2);
}

Status status_of(Verdict verdict, const char* link) {
  narrow_to_link(verdict, LinkName::parse(link).value_or(LinkName{}));
  return verdict.status;
}

TEST(LinkVerdict, IsAboutThatCableAlone) {
  synthetic::Fabric fabric(4, 2, 2);
  fabric.faults[{"leaf3", "spine2"}] = {.delay_us = 50};
  const Verdict verdict = fabric.check();
  EXPECT_EQ(status_of(verdict, "spine2,leaf3"), Status::degraded);
  EXPECT_EQ(status_of(verdict, "leaf3,spine1"), Status::healthy);
  EXPECT_EQ(status_of(verdict, "gpu1,leaf1"), Status::healthy);
  EXPECT_EQ(status_of(verdict, "leaf1,leaf2"), Status::unknown);
}

TEST(LinkVerdict, NeedsBothDirections) {
  synthetic::Fabric fabric(4, 2, 2);

  Verdict verdict = fabric.check();
  ASSERT_EQ(status_of(verdict, "leaf1,spine1"), Status::healthy);
  verdict.unobserved.push_back(fabric.suspect({"spine1", "leaf1"}).id);
  EXPECT_EQ(status_of(verdict, "leaf1,spine1"), Status::unknown);
}

}  // namespace
}  // namespace graylink
