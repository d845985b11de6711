// Any reply parses, to the same sum however it is cut, and a call's arguments are an object, or visibly not.
// The first byte picks the format, and the second the rest of the plan.

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "text/chat/reply_parser.h"
#include "text/reply_sum.h"

namespace {

using namespace hunch;
using namespace hunch::text;

ReplyPlan make_plan(uint8_t format, uint8_t bits) {
  using enum Parameter::Type;
  static const std::vector<const ToolFormat*> formats = all_tool_formats();
  ReplyPlan plan{.format = formats[format % formats.size()],
                 .reasoning = format < 128 ? kThinkTags : ReasoningMarkers{"<think>", "</think>", "<r>", "</r>"},
                 .template_reasons = (bits & 1) == 0,
                 .start = static_cast<ReplyStart>((bits >> 5) % 3),
                 .continues = (bits & 2) != 0,
                 .allows_parallel_calls = (bits & 4) == 0,
                 .is_bound = (bits & 8) != 0};
  if ((bits & 16) == 0) plan.tools = {{.name = "f", .parameters = {{"s", kString | kNull}, {"n", kNumber}}}};
  return plan;
}

// An unfinished object must be the start of a valid one, perhaps with a wrong bracket at its end.
bool is_valid(const std::string& arguments) {
  try {
    return nlohmann::json::parse(arguments).is_object();
  } catch (const nlohmann::json::parse_error& error) {
    return error.byte >= arguments.size();
  } catch (const nlohmann::json::out_of_range&) {
    return true;  // a number that JSON allows and a double cannot hold
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return 0;
  const ReplyPlan plan = make_plan(data[0], data[1]);
  const std::string reply = utf8::repair({reinterpret_cast<const char*>(data) + 2, size - 2});
  const test::ReplySum whole = test::parse_reply(*make_reply_parser(plan), reply);
  for (const size_t step : {1, 5}) {
    if (test::parse_reply(*make_reply_parser(plan), reply, step, step).summary() != whole.summary()) std::abort();
  }
  for (const test::ReplySum::Call& call : whole.calls) {
    if (!is_valid(call.arguments)) std::abort();
  }
  return 0;
}
