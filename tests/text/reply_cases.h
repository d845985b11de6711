#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "text/chat/reply_parser.h"
#include "text/reply_sum.h"

// Replies, and what a parser must make of them however they are cut.
namespace hunch::text::reply_cases {

struct Case {
  std::string reply;
  std::string summary;
};

inline ReplyPlan plan_for(const ToolFormat& format, ReasoningMarkers reasoning = kThinkTags) {
  using enum Parameter::Type;
  const std::vector<Parameter> parameters = {{"s", kString},         {"n", kNumber}, {"b", kBoolean},
                                             {"o", kString | kNull}, {"l", kArray},  {"m", kString | kNumber}};
  return {.format = &format,
          .reasoning = reasoning,
          .template_reasons = true,
          .tools = {{.name = "f", .parameters = parameters}, {.name = "g"}}};
}

inline std::string summary(const ReplyPlan& plan, std::string_view reply, size_t first, size_t step = std::string::npos,
                           FinishReason reason = FinishReason::stop) {
  return test::parse_reply(*make_reply_parser(plan), reply, first, step, reason).summary();
}

// Whole, cut in two at every place, and a character at a time.
inline void check(const ReplyPlan& plan, const std::vector<Case>& cases, FinishReason reason = FinishReason::stop) {
  for (const auto& [reply, expected] : cases) {
    SCOPED_TRACE(reply);
    std::string found = summary(plan, reply, 1, 1, reason);
    for (size_t cut = 0; cut <= reply.size() && found == expected; ++cut)
      found = summary(plan, reply, cut, reply.size(), reason);
    EXPECT_EQ(found, expected);
  }
}

}  // namespace hunch::text::reply_cases
