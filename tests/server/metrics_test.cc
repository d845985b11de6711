#include "server/metrics.h"

#include <gmock/gmock.h>

namespace hunch::server {
namespace {

TEST(MetricsText, DescribesEachFamilyOnceAndEscapesLabels) {
  Reply reply;
  reply.timings.predicted_ms = 1250;
  reply.timings.drafters = {{.name = "a\"b\\c\n", .drafted = 3}, {.name = "plain", .drafted = 1234567}};
  Metrics metrics;
  metrics.report(nullptr, {}, {}, {&reply, 1});
  const std::string text = metrics.text();
  EXPECT_THAT(text, testing::HasSubstr(R"(
# HELP hunch:drafter_draft_tokens_total A drafter's tokens verified.
# TYPE hunch:drafter_draft_tokens_total counter
hunch:drafter_draft_tokens_total{drafter="a\"b\\c\n"} 3
hunch:drafter_draft_tokens_total{drafter="plain"} 1234567
# HELP )"));
  EXPECT_THAT(text, testing::HasSubstr("\nllamacpp:tokens_predicted_seconds_total 1.25\n"));
  EXPECT_THAT(text, testing::EndsWith("\n# TYPE hunch:models_loaded gauge\nhunch:models_loaded 1\n"));
}

}  // namespace
}  // namespace hunch::server
