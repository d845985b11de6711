#include "text/chat/reply_planner.h"

#include "text/chat/fields.h"
#include "text/chat/formats/harmony.h"
#include "text/chat/tool_schema.h"

namespace hunch::text {
namespace {

using jinja::reject;

void apply_choice(const ToolChoice& choice, ReplyPlan& plan, Conversation& conversation) {
  std::vector<Tool>& tools = plan.tools;
  if (choice.kind == ToolChoice::Kind::none) {
    // A model that sees tools calls them, and its call would be the answer.
    set_field(conversation.variables, "tools", jinja::Value::none());
    tools.clear();
  } else if (choice.kind == ToolChoice::Kind::named) {
    std::erase_if(tools, [&](const Tool& tool) { return tool.name != choice.name; });
    if (tools.empty()) reject("tool_choice names '{}', which is not among the tools", choice.name);
    plan.allows_parallel_calls = false;
  } else if (choice.kind == ToolChoice::Kind::required && tools.empty()) {
    reject("tool_choice requires a call, but there are no tools");
  }
}

}  // namespace

ReplyPlanner::ReplyPlanner(std::string_view template_source, const Tokenizer& /*tokenizer*/)
    : format_(&find_tool_format(template_source)),
      reasoning_(format_ == &kHarmonyFormat ? kAnalysisChannel : find_reasoning_markers(template_source)) {}

ReplyPlan ReplyPlanner::plan(const Chat& chat, Conversation& conversation) const {
  ReplyPlan plan = {.format = format_,
                    .reasoning = reasoning_.value_or(kThinkTags),
                    .template_reasons = reasoning_.has_value(),
                    .tools = read_tools(conversation, format_->sorts_keys),
                    .allows_parallel_calls = chat.parallel_tool_calls,
                    .is_bound = forces_call(chat.tool_choice) || chat.output.kind != OutputFormat::Kind::text};
  if (plan.is_bound && conversation.continues_last_turn)
    reject("a continued message cannot be given an output format or a forced tool call");
  apply_choice(chat.tool_choice, plan, conversation);
  return plan;
}

void ReplyPlanner::begin_reply(ReplyPlan& plan, const Conversation& conversation, std::string_view prompt) const {
  if (plan.format == &kHarmonyFormat) {
    plan.continues = conversation.continues_last_turn;
    plan.start = plan.continues ? ReplyStart::answer : ReplyStart::undecided;
    return;
  }
  const std::string_view continued = conversation.continues_last_turn ? conversation.turns.back().content().view() : "";
  plan.continues = !continued.empty();
  plan.start = find_reply_start(prompt, continued, plan.reasoning);
}

std::string marker_spellings(const ReplyPlan& plan) {
  const ToolFormat& format = *plan.format;
  if (&format == &kHarmonyFormat) return std::string(kHarmonyMarkers);
  std::string text = std::string(plan.reasoning.open).append(plan.reasoning.close);
  if (!plan.tools.empty())
    text.append(format.opener).append(format.closer).append(format.silent_marker).append(format.raw_quote);
  return text;
}

}  // namespace hunch::text
