// What an agent does to its rows before it sends them.
#include "wan/sampling.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/util/random.hpp"
#include "service/wan/ledger.hpp"
#include "wan/pending.hpp"

namespace graylink::wan {
namespace {

TEST(Sampling, SubsetsAreUnbiasedAndTheErrorBarsHold) {
  std::vector<Usage> all(500);
  double truth = 0;
  for (int64_t i = 0; Usage & row : all) {
    row = {.port = i % 3, .bytes = 1'000'000 / ++i};
    truth += row.port == 1 ? static_cast<double>(row.bytes) : 0;
  }
  constexpr int kTrials = 400;
  Random random(1);
  double mean = 0;
  int covered = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<Usage> rows = all;
    sample(rows, 100, random);
    ASSERT_EQ(rows.size(), 100);
    Amount sum;
    for (const Usage& row : rows) {
      if (row.port == 1)
        sum = {sum.bytes + static_cast<double>(row.bytes), sum.variance + row.variance};
    }
    mean += sum.bytes / kTrials;
    covered += std::abs(sum.bytes - truth) <= 1.96 * std::sqrt(sum.variance) ? 1 : 0;
  }
  EXPECT_NEAR(mean / truth, 1, 0.01);
  EXPECT_NEAR(covered, 0.95 * kTrials, 0.04 * kTrials);
}

RC_GTEST_PROP(Pending, TransfersAtAnyPaceExplainAllOfTheirSockets,
              (const std::vector<std::pair<uint8_t, std::vector<uint16_t>>>& paces)) {
  std::vector<Usage> pending;
  std::vector<Transfer> transfers;
  for (const auto& [first, slots] : paces) {
    int64_t t = int64_t{first} * 60;
    Transfer& transfer = transfers.emplace_back(Transfer{.began = static_cast<double>(t)});
    for (const uint16_t bytes : slots) {
      pending.push_back({.t = std::exchange(t, t + 60), .bytes = bytes});
      transfer.bytes += bytes;
    }
    transfer.ended = std::max(transfer.began, static_cast<double>(t - 1));
  }
  explain(pending, transfers, 60);
  RC_ASSERT(std::ranges::all_of(pending, [](const Usage& it) { return it.bytes == 0; }));
}

}  // namespace
}  // namespace graylink::wan
