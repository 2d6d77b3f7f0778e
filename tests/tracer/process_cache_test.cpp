#include "verbs/tracer/process_cache.hpp"

#include <gtest/gtest.h>

namespace graylink::tracer {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint32_t kExited = 5'000'000;  // above any pid that Linux gives out

TEST(ProcessCache, AnExitedProcessIsKnownForTwoMinutesEvenJustAfterBoot) {
  ProcessCache cache;
  cache.note({.pid = kExited, .program = "train"}, 30 * kSecond);
  const auto program_at = [&](uint64_t now_ns) {
    cache.forget_unseen(now_ns);
    DriverRecord record{.pid = kExited};
    cache.describe(record, now_ns);
    return record.program;
  };
  EXPECT_EQ(program_at(31 * kSecond), "train");
  EXPECT_EQ(program_at(150 * kSecond), "train");
  EXPECT_EQ(program_at(271 * kSecond), "");
}

}  // namespace
}  // namespace graylink::tracer
