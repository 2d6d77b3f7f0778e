#include "wan/budget.hpp"

#include <gtest/gtest.h>

namespace graylink::wan {
namespace {

class BudgetTest : public testing::Test {
 protected:
  std::string step(int64_t now, std::optional<double> utilisation, double coverage = 1) {
    const LinkState state{{"east", "nyc", "chicago"},
                          utilisation,
                          coverage,
                          {{"ops", "backup-eu", 0.4}, {"bob", "", 0.3}, {"alice", "align", 0.25}}};
    std::optional<Action> action = budget.decide(now, state);
    if (!action) return "";
    if (action->outcome.empty()) action->outcome = outcome;
    budget.note(*action);
    return action->action + " " + action->workflow + " " + action->outcome;
  }

  Budget budget{{.acts = true, .exempt_workflows = {"backup-*"}}};
  std::string outcome{kDone};
};

TEST_F(BudgetTest, ThrottlesPastExemptionsHoldsReleasesAndCoolsDown) {
  EXPECT_EQ(step(0, 0.85), "");
  EXPECT_EQ(step(60, 0.97), "throttle align done");
  EXPECT_EQ(step(120, 0.5), "");
  EXPECT_EQ(step(700, 0.85), "");
  outcome = "failed: no";
  EXPECT_EQ(step(760, 0.5, 0), "release align failed: no");
  outcome = kDone;
  EXPECT_EQ(step(820, 0.5, 0), "release align done");
  EXPECT_EQ(step(2600, 1), "");
  EXPECT_EQ(step(2620, 1), "throttle align done");
  EXPECT_EQ(step(9000, std::nullopt), "");
  EXPECT_EQ(step(9820, std::nullopt), "release align done");
}

TEST_F(BudgetTest, NeverThrottlesWhileCoverageIsPoorAndIsADryRunByDefault) {
  EXPECT_EQ(step(0, 1, 0.7), "refrain  done");
  EXPECT_EQ(step(60, 1, 1.4), "");
  budget = Budget({});
  EXPECT_EQ(step(120, 1), "throttle backup-eu dry run");
  EXPECT_EQ(step(900, 0.1), "release backup-eu dry run");
}

}  // namespace
}  // namespace graylink::wan
