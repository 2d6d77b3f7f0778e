// The JSON of the hub's answers.
#include "service/hub/documents.hpp"

#include <gtest/gtest.h>

#include "core/util/json_writer.hpp"

namespace graylink::service {
namespace {

TEST(Documents, AStaleVerdictIsUnknown) {
  const HubView view{.verdict =
                         std::make_shared<const Verdict>(Verdict{.status = Status::healthy})};
  const std::string verdict = verdict_json(view, std::nullopt);
  const Json fresh = Json::parse(with_age(verdict, 1.5, 0));
  EXPECT_EQ(fresh.at("status"), "healthy");
  EXPECT_EQ(fresh.at("age_s"), 1.5);
  const Json stale = Json::parse(with_age(verdict, 92, 7));
  EXPECT_EQ(stale.at("status"), "unknown");
  EXPECT_EQ(stale.at("reason"), "the hub's latest verdict is 92 s old; read its log");
  EXPECT_EQ(stale.at("pending_batches"), 7);
}

}  // namespace
}  // namespace graylink::service
